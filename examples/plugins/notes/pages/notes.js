import { connect } from "/pages/kit/plugbay.js";

const WORDS = {
  add: ["Add", "添加"],
  copied: ["Copied.", "已复制。"],
  copy: ["Copy", "复制"],
  empty: ["No notes yet. Write one here, or say /note in a chat.", "还没有笔记。在这里写一条，或在聊天中发送 /note。"],
  export: ["Export", "导出"],
  remove: ["Delete", "删除"],
  summarize: ["Summarize", "总结"],
  write: ["Write a note", "写一条笔记"],
};

const plugbay = await connect();
const $ = (selector) => document.querySelector(selector);
const word = (key) => WORDS[key][plugbay.context.language.startsWith("zh") ? 1 : 0];
const input = $("input");
let notes = [];

const showingErrors = (work) => async (event) => {
  event?.preventDefault();
  $("#error").hidden = true;
  await work().catch((error) => Object.assign($("#error"), { hidden: false, textContent: error.message }));
};

async function route(path, options) {
  const response = await plugbay.route(path, options);
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

function card({ id, text }) {
  const node = $("template").content.cloneNode(true);
  const [copy, remove] = node.querySelectorAll("button");
  node.querySelector("p").textContent = text; // Never innerHTML: anyone in a chat can write a note.
  copy.onclick = showingErrors(() => plugbay.copy(text).then(() => plugbay.toast(word("copied"))));
  remove.onclick = showingErrors(() => route(`/notes/${id}`, { method: "DELETE" }).then(draw));
  return node;
}

async function draw() {
  notes = await (await route("/notes")).json();
  $("#notes").replaceChildren(...notes.map(card));
  $("#empty").hidden = notes.length > 0;
  $("#export").disabled = $("#summarize").disabled = notes.length === 0;
  for (const node of document.querySelectorAll("[data-word]")) node.textContent = word(node.dataset.word);
}

$("form").onsubmit = showingErrors(async () => {
  await route("/notes", { method: "POST", json: { text: input.value } });
  input.value = "";
  await draw();
});

$("#export").onclick = showingErrors(async () => {
  const artifact = await plugbay.tools.call("export_notes");
  await plugbay.artifacts.download(artifact.path);
});

$("#summarize").onclick = showingErrors(async () => {
  const prompt = `Sum up these notes in one sentence:\n${notes.map((note) => note.text).join("\n")}`;
  $("#summary").textContent = (await plugbay.generate(prompt)).response;
});

input.placeholder = input.ariaLabel = word("write");
await showingErrors(draw)();
$("main").hidden = false;
