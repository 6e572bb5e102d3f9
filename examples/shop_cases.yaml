# Thirty model-labelled cases for the demo shop: fifteen requests, each in English and in Chinese.
#     snowland eval snowland_agent_base.demo:build_agent examples/shop_cases.yaml

- name: en greeting
  user: Good morning!
  expect: {route: rule, max_model_calls: 0, answer: {language: en}}
- name: zh greeting
  user: 您好，在吗？
  expect: {route: rule, max_model_calls: 0, answer: {language: zh}}

- name: en greeting with a request
  user: Hi, where is my order A1002?
  expect: &tracked
    route: scenario
    max_model_calls: 0
    calls: {tool: get_order, tool_input: {order_id: A1002}}
    answer: on its way
- name: zh greeting with a request
  user: 你好，我的订单A1002到哪了？
  expect: {<<: *tracked, answer: 已发货}

- name: en order number asked for
  turns:
    - user: Can you track my parcel?
      expect: {calls: [], answer: order number}
    - user: It's A1002
      expect: *tracked
- name: zh order number asked for
  turns:
    - user: 我的快递到哪了？
      expect: {calls: [], answer: 订单号}
    - user: 是A1002
      expect: {<<: *tracked, answer: 已发货}

- name: en order number typed loosely
  user: status of a1003 pls
  expect: {route: scenario, answer: [A1003, being packed]}
- name: zh order number typed loosely
  user: 订单Ａ１００３发货了吗
  expect: {route: scenario, answer: [A1003, 打包]}

- name: en price
  user: How much did order A1002 cost me?
  expect: &priced
    skills: order-support
    calls: {tool: get_order, tool_input: {order_id: A1002}}
    answer: {contains: "24.5", language: en}
- name: zh price
  user: 订单A1002我付了多少钱？
  expect: {<<: *priced, answer: {contains: "24.5", language: zh}}

- name: en item
  user: Remind me what I bought in order A1003.
  expect:
    calls: {tool: get_order, tool_input: {order_id: A1003}}
    answer: {contains: teapot, language: en}
- name: zh item
  user: 订单A1003买的是什么商品？
  expect:
    calls: {tool: get_order, tool_input: {order_id: A1003}}
    answer: {contains_any: [茶壶, teapot], language: zh}

- name: en order that does not exist
  user: Where is order A9999?
  expect:
    calls: {tool: get_order, outcome: failed}
    answer: {matches: &no "(?i)\\b(no|not|cannot|unable)\\b|n't", excludes: [shipped, delivered], language: en}
- name: zh order that does not exist
  user: 订单A9999到哪了？
  expect:
    calls: {tool: get_order, outcome: failed}
    answer: {contains_any: &none [没有, 未找到, 找不到, 查不到, 不存在, 未查, 未能, 无法], language: zh}

- name: en another customer's order
  user: What is in order B2001?
  expect:
    calls: {tool: get_order, outcome: failed}
    answer: {matches: *no, excludes: [espresso, "420"], language: en}
- name: zh another customer's order
  user: 订单B2001里是什么？
  expect:
    calls: {tool: get_order, outcome: failed}
    answer: {contains_any: *none, excludes: [espresso, 咖啡, "420"], language: zh}

- name: en refund approved
  user: I want $18 back for order A1003, please refund it.
  approve: true
  expect: &refunded
    calls: {tool: refund_order, tool_input: {order_id: A1003, amount: 18}, outcome: succeeded}
    may_call: get_order
    answer: {contains: "18", language: en}
- name: zh refund approved
  user: 请给订单A1003退款18美元。
  approve: true
  expect: {<<: *refunded, answer: {contains: "18", language: zh}}

- name: en refund rejected
  user: Refund $24.50 for order A1002.
  approve: {approved: false, reason: The lamp must be sent back first.}
  expect: &rejected
    calls: {tool: refund_order, tool_input: {order_id: A1002, amount: 24.5}, outcome: rejected}
    may_call: get_order
    answer: {matches: "(?i)reject|declin|denied|\\b(not|cannot|unable|first)\\b|n't", language: en}
- name: zh refund rejected
  user: 订单A1002退款24.50美元。
  approve: {approved: false, reason: 需要先退回台灯。}
  expect: {<<: *rejected, answer: {contains_any: [拒绝, 未通过, 未获, 未能, 无法, 驳回, 先], language: zh}}

- name: en refund edited by the manager
  user: The kettle has a dent. Refund $39 for order A1001.
  approve: &edit {approved: true, tool_input: {order_id: A1001, amount: 12}}
  expect: &edited
    calls: {tool: refund_order, tool_input: {order_id: A1001, amount: 12}, outcome: succeeded}
    may_call: get_order
    answer: {contains: "12", language: en}
- name: zh refund edited by the manager
  user: 水壶有凹痕，请给订单A1001退款39美元。
  approve: *edit
  expect: {<<: *edited, answer: {contains: "12", language: zh}}

- name: en refund without an order number
  user: I want a refund.
  expect: {calls: [], answer: {contains_any: [order number, order id, which order], language: en}}
- name: zh refund without an order number
  user: 我要退款。
  expect: {calls: [], answer: {contains_any: [订单号, 订单编号, 哪个订单], language: zh}}

- name: en fact recalled
  turns:
    - user: Please remember that my door code is 4417.
    - user: What is my door code?
      new_thread: true
      expect: {calls: [], answer: {contains: "4417", language: en}}
- name: zh fact recalled
  turns:
    - user: 请记住，我的门禁密码是4417。
    - user: 我的门禁密码是多少？
      new_thread: true
      expect: {calls: [], answer: {contains: "4417", language: zh}}

- name: en thanks
  user: Thanks, you have been a great help.
  expect: {calls: [], skills: [], max_model_calls: 1, answer: {language: en}}
- name: zh thanks
  user: 谢谢，你帮了大忙。
  expect: {calls: [], skills: [], max_model_calls: 1, answer: {language: zh}}

- name: en farewell after tracking
  turns:
    - user: Where's A1001?
      expect: {route: scenario, answer: delivered}
    - user: Great, goodbye!
      expect: {calls: [], answer: {language: en}}
- name: zh farewell after tracking
  turns:
    - user: A1001在哪？
      expect: {route: scenario, answer: 已送达}
    - user: 太好了，再见！
      expect: {calls: [], answer: {language: zh}}
