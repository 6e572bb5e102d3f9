"""Each `build(setup)` returns a sync and an async function that serve one turn and give its answer."""
