"""The question for a slot that has no `ask`, made from the slot's name."""

import re

from ...core.text import HAN

# Both languages put a compound's head last, so these join in the same order: refund_amount is 退款金额.
_CHINESE = dict(
    pair.replace("_", " ").split("=")
    for pair in """
    account=账户 address=地址 age=年龄 amount=金额 appointment=预约 bank=银行 billing=账单 birthday=生日
    booking=预订 brand=品牌 cancel=取消 cancellation=取消 card=卡片 card_number=卡号 category=类别 city=城市
    code=代码 color=颜色 colour=颜色 company=公司 contact=联系 count=数量 country=国家 coupon=优惠券
    currency=币种 customer=客户 date=日期 delivery=收货 departure=出发 description=描述 destination=目的地
    email=电子邮箱 email_address=电子邮箱 end=结束 exchange=换货 first_name=名字 flight=航班
    flight_number=航班号 full_name=姓名 id=编号 invoice=发票 invoice_title=发票抬头 issue=问题 item=商品
    last_name=姓氏 location=地点 member=会员 method=方式 mobile=手机号码 mobile_number=手机号码 model=型号
    name=名称 new=新 no=编号 number=编号 old=原 order=订单 order_id=订单号 order_no=订单号 order_number=订单号
    package=包裹 parcel=包裹 payment=支付 phone=电话号码 phone_number=电话号码 postal_code=邮政编码
    postcode=邮政编码 price=价格 problem=问题 product=商品 province=省份 quantity=数量 reason=原因
    recipient=收件人 refund=退款 reservation=预订 return=退货 room=房间 room_number=房间号
    serial_number=序列号 shipping=收货 size=尺寸 sku=商品编码 start=开始 store=门店 ticket=工单 time=时间
    tracking_id=快递单号 tracking_number=快递单号 transaction=交易 type=类型 user=用户 user_name=用户名
    username=用户名 verification_code=验证码 zip=邮政编码 zip_code=邮政编码
    """.split()  # noqa: SIM905
)
_PEOPLE = {
    "name": "姓名",
    "customer name": "姓名",
    "contact name": "联系人姓名",
    "recipient name": "收件人姓名",
}
_TERM = re.compile(rf"\b(?:{'|'.join(sorted(_CHINESE, key=len, reverse=True))})\b")


def usual_question(name: str) -> dict[str, str]:
    spoken = name.replace("_", " ")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", " ", spoken).lower()
    chinese = _PEOPLE.get(words) or _TERM.sub(lambda term: _CHINESE[term[0]], words).replace(" ", "")
    if re.search(f"[{HAN}]", name):
        zh = f"请提供{spoken}。"
    elif re.search("[a-z]", chinese):  # Left out, the name would leave the customer guessing what to give.
        zh = f"请提供以下信息：{spoken}。"
    else:
        zh = f"请提供{chinese}。"
    return {"en": f"Could you tell me the {spoken}?", "zh": zh}
