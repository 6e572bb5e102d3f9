# A scenario answers only a message that it covers whole. Any other goes to the model.
scenarios:
  - name: greeting
    intent: greeting
    answer:
      en: Hello! I can track an order or refund one. Yours are A1001 to A1003.
      zh: 您好！我可以查询订单或办理退款。您的订单是 A1001 至 A1003。

  - name: track-order
    keywords: [where is my order, where is order, track, 到哪了]
    slots:
      order_id: {entity: ORDER_ID, ask: {en: 'What is the order number?', zh: 请问订单号是多少？}}
    steps:
      - {tool: get_order, name: order}
    answer:
      en: Order {order.order_id} is {order.status}.
      zh: 订单 {order.order_id} {order.status_zh}。

  - name: refund
    keywords: [refund, 退款]
    slots:
      order_id: {entity: ORDER_ID, ask: {en: 'What is the order number?', zh: 请问订单号是多少？}}
      amount: {entity: AMOUNT, ask: {en: 'How many dollars?', zh: 请问退多少美元？}}
    steps: [refund]
    answer:
      en: I have refunded ${amount} for order {order_id}.
      zh: 订单 {order_id} 已退款 {amount} 美元。
