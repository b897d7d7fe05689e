import { addDataFiles, readFile } from "../state/session";
import { report } from "../state/store";

/** The system's own files, which programs probe for and do without. */
const isSystems = (name: string) => /^\/(etc|proc|sys|dev|usr|lib\w*)\//.test(name);

/** Asks for each file that the program looked for. Whatever is chosen gets that name. */
export function MissingFiles({ names, onAdded }: { names: string[]; onAdded?: () => void }) {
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
