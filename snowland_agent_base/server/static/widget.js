// The chat widget: <script src="https://agent.shop.example/widget.js" data-token="…" async></script>
// The rest comes as modules, which a browser loads from another site only if that site's `origins` allow it.

(() => {
  const script = document.currentScript;
  import(new URL("widget/launcher.js", script.src).href).then(
    ({ mount }) => mount(script),
    (error) => console.error(`The chat did not load. Is ${location.origin} in the service's origins?`, error),
  );
})();
