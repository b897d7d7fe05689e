import { useEffect } from "preact/hooks";
import { addDataFiles, readFile } from "../state/session";
import { program, report } from "../state/store";

/** The system's own files, which programs probe for and do without. */
const isSystems = (name: string) => /^\/(etc|proc|sys|dev|usr|lib\w*)\//.test(name);

/** Asks for each file that the program looked for. Whatever is chosen gets that name. */
export function MissingFiles({ names, onAdded }: { names: string[]; onAdded?: () => void }) {
  useEffect(() => {
    // A dropped file has no folder, so it also answers to any path that ends in its name.
    const source = program.value?.source;
    const given = source && "files" in source ? (source.files ?? []) : [];
    const found = names.flatMap((name) => {
      const file = given.find((file) => file.name === name.split(/[\\/]/).at(-1));
      return file && !given.some((file) => file.name === name) ? { ...file, name } : [];
    });
    if (found.length > 0) addDataFiles(found).then(onAdded, report);
  }, [names.join("\n")]);
  const choose = (name: string) => {
    const picker = Object.assign(document.createElement("input"), { type: "file" });
    const add = async (file: File) => addDataFiles([{ ...(await readFile(file)), name }]);
    picker.onchange = () => picker.files?.[0] && add(picker.files[0]).then(onAdded, report);
    picker.click();
  };
  return (
    <>
      {names
        .filter((name) => !isSystems(name))
        .map((name) => (
          <p key={name} class="missing">
            <span>
              The program looks for <code>{name}</code>.
            </span>
            <button type="button" aria-label={`Choose ${name}`} onClick={() => choose(name)}>
              Choose it
            </button>
          </p>
        ))}
    </>
  );
}
