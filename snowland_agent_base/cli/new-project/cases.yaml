# snowland eval shop:build_agent cases.yaml
- name: the FAQ answers at once
  user: When are you open?
  expect: {route: faq, max_model_calls: 0}

- name: an order is tracked in Chinese
  user: 订单 A1002 到哪了？
  expect: {calls: get_order, answer: {contains: 运送, language: zh}}

- name: a large refund needs a yes and an approver
  turns:
    - user: Refund $480 for A1003
      expect: {answer: "Refund $480 for order A1003?"}
    - user: Yes, please
      approve: true
      expect:
        calls: {tool: refund, tool_input: {amount: 480}, outcome: succeeded}

- name: the returns skill guides the model (this one needs a model)
  user: My kettle from order A1001 arrived broken. What can I do?
  expect: {skills: returns, answer: {contains: refund}}
