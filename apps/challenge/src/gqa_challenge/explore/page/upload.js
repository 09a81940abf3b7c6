// A photo of the user's own: chosen, dropped or pasted.

import { ANOTHER, address, go } from "./address.js";
import { request } from "./api.js";
import { byId, failure, fill, loading } from "./dom.js";

// `limit` is 0 for a run that reads no photos.
// `changed` is called after a refusal, which may mean that another run has taken over the port.
export function allowUploads(limit, changed) {
  let newest = null;

  async function send(file) {
    if (!file) return;
    newest = file;
    const status = (...content) => fill(byId("notices"), ...content);
    if (!limit) return status(failure({ error: "This run reads no photos. Train one with a detector of photos." }));
    if (file.size > limit) {
      const sizes = [file.size, limit].map((bytes) => `${Math.ceil(bytes / 1e5) / 10} MB`);
      return status(failure({ error: `This file has ${sizes[0]}, and the limit is ${sizes[1]}. Save a smaller copy.` }));
    }
    status(loading(`Detecting objects in ${file.name}`));
    const options = { method: "POST", body: file, headers: { "Content-Type": "application/octet-stream" } };
    const { value, error, lasting } = await request("upload", {}, options);
    if (newest !== file) return;
    status(error && failure({ error, retry: !lasting && (() => send(file)) }));
    if (error) return changed();
    go({ ...ANOTHER, upload: value.upload });
    byId("question").focus();
  }

  byId("upload").hidden = !limit;
  byId("upload").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => {
    send(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
  byId("remove").onclick = async () => {
    const { error } = await request("upload", { upload: address().upload }, { method: "DELETE" });
    fill(byId("notices"), error && failure({ error }));
    if (error) changed();
    else go(ANOTHER, { replace: true });
  };
  if (limit) document.onpaste = ({ clipboardData }) => send(clipboardData.files[0]);
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("stage").classList.toggle("dropping", limit > 0 && event.type === "dragover");
    if (event.type === "drop") send(event.dataTransfer.files[0]);
  };
}
