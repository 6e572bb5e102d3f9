- question: What are your opening hours?
  similar: [When are you open?]
  answer: We are open from 9 to 5, Monday to Friday.
- question: 你们几点营业？
  similar: [营业时间]
  answer: 我们的营业时间是周一至周五 9 点到 17 点。
