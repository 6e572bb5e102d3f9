// A conversation held by AG-UI's own client, which checks the order of events. It prints what it then shows.
const { HttpAgent } = require("@ag-ui/client");

const service = process.argv[2];
const agent = new HttpAgent({ url: `${service}/v1/agui`, headers: { Authorization: "Bearer ann" } });

async function say(content) {
  agent.addMessage({ id: `message-${agent.messages.length}`, role: "user", content });
  await agent.runAgent();
}

async function approve() {
  const headers = { Authorization: "Bearer mia", "Content-Type": "application/json" };
  const [approval] = await (await fetch(`${service}/v1/approvals`, { headers })).json();
  await fetch(`${service}/v1/approvals/${approval.id}`, { method: "POST", headers, body: '{"approved": true}' });
}

async function main() {
  await say("look_up my order");
  await say("cancel it");
  const [interrupt] = agent.pendingInterrupts;
  await agent.runAgent({ resume: [{ interruptId: interrupt.id, status: "resolved", payload: { approved: true } }] });
  await say("refund it");
  await approve();
  await agent.runAgent();
  await say("Bye");
  console.log(JSON.stringify({ interrupt, messages: agent.messages }));
}

main();
