"""A small shop's intents, written by a model for these tests."""

FEW = {
    "refund": ["I want a refund", "give me my money back", "我要退款", "钱能退给我吗"],
    "track": ["where is my order A1001", "has my parcel shipped", "我的订单到哪了"],
    "cancel": ["cancel my order", "关闭自动续费"],
}

_OPENINGS = ("{}", "{} today", "quick question, {}", "{} if possible", "one thing: {}", "{} for order 12")
_REQUESTS = {
    "refund": "refund this purchase|send my money back|return the shoes for a refund|refund the coat|"
    "申请退款|这件衣服退款|把钱退给我",
    "track": "track my parcel|see where the delivery is|know when the parcel arrives|track the delivery|"
    "查物流|快递到哪了|快递什么时候到",
    "invoice": "send the invoice|get a VAT invoice|download a receipt|email the receipt or invoice|"
    "开发票|发票抬头写公司|补开电子发票",
}
MANY = {
    intent: [opening.format(request) for request in requests.split("|") for opening in _OPENINGS]
    for intent, requests in _REQUESTS.items()
}
