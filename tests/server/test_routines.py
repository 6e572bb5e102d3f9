"""An admin watches over what the apprentice has learned."""

from snowland_agent_base import Apprentice, BaseAgent
from tests.learning import shop as taught

ADMIN = "root"
WHERE = "Where is my order A1234?"


def test_an_admin_lists_routines_accepts_a_template_and_switches_one_off(serve, build):
    teacher = taught.Teacher()
    agent = build(BaseAgent, teacher.model, tools=[taught.get_order])
    apprentice = Apprentice(audit=0, background=False)
    agent.add_rule(apprentice)
    taught.serve(agent, teacher, taught.traffic(30, taught.TRACKING))
    client = serve(agent)
    (routine,) = client.get("/admin/routines", user=ADMIN).json()["routines"]
    assert (routine["tool"], routine["state"]) == ("get_order", "active")
    path = f"/admin/routines/{routine['id']}"

    accepted = client.post(f"{path}/template", {"template": routine["proposed_template"]}, user=ADMIN)
    assert accepted.json()["template"] == routine["proposed_template"]
    asked = len(teacher.model.requests)
    assert client.chat(WHERE)["answer"] == "Order A1234 is on its way to City234ville."
    assert len(teacher.model.requests) == asked

    assert client.post(f"{path}/switch", {"enabled": False}, user=ADMIN).json()["state"] == "off"
    client.chat(WHERE)
    assert len(teacher.model.requests) == asked + 2

    assert client.get("/admin/routines").status_code == 403
    assert client.post(f"{path}/switch", {"enabled": True}).status_code == 403
    assert client.post(f"{path}/template", {"template": {"en": "{pin}"}}, user=ADMIN).status_code == 422
    assert client.post("/admin/routines/none/switch", {"enabled": True}, user=ADMIN).status_code == 404


def test_an_agent_without_an_apprentice_has_no_routines(serve):
    client = serve()
    assert client.get("/admin/routines", user=ADMIN).json() == {
        "enabled": False,
        "precision": None,
        "routines": [],
    }
    assert client.post("/admin/routines/any/switch", {"enabled": True}, user=ADMIN).status_code == 404
