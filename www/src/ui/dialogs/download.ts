/** Saves a file. The name may come from a binary, so only its plain characters are kept. */
export function download(name: string, extension: string, contents: string | Uint8Array) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([contents as BlobPart], { type: "application/octet-stream" }));
  anchor.download = `${name.replace(/[^\w.-]+/g, "_").slice(0, 100)}.${extension}`;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}
