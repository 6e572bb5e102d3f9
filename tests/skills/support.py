from snowland_agent_base.skills import SkillRegistry, skill

PDF = skill(
    "pdf-processing",
    "Extract text and tables from PDFs. Use when the user mentions PDF, forms, or document extraction.",
    "Confirm the pages first.",
)
ORDERS = skill(
    "order-support",
    "Query order status, process refunds. Use when the user mentions orders, shipping, or refunds.",
    "Confirm the order number first.",
)
REFUNDS_ZH = skill("after-sales", "处理退款和退货。当用户提到退款、售后问题时使用。", "先问订单号。")
FORM = skill("form", "Fill in a form.")
HOURS = skill("time-tracking", "Log the time that you spend on a project today, and get a weekly timesheet.")


def registry_of(*skills, **options):
    registry = SkillRegistry(**options)
    for each in skills:
        registry.register(each)
    return registry


def names(skills):
    return [each.name for each in skills]


def write_skill(root, name, front=None, body="Do it.", files=None):
    """Write `root/name/SKILL.md`, and return the skill's folder."""
    folder = root / name
    front = front or f"name: {folder.name}\ndescription: About {folder.name}."
    for relative, content in {"SKILL.md": f"---\n{front}\n---\n\n{body}\n", **(files or {})}.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
