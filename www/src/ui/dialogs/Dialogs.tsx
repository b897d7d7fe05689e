import { analysis, dialog, selection } from "../../state/store";
import { Paste, Raw } from "./Bytes";
import { Clear } from "./Clear";
import { Export } from "./Export";
import { Help } from "./Help";
import { Comment, GoTo, Rename } from "./Prompts";
import { Share } from "./Share";

export function Dialogs() {
  const [wanted, current, key] = [dialog.value, analysis.value, selection.value?.key ?? ""];
  switch (wanted?.kind) {
    case "paste":
      return <Paste initial={wanted.text} />;
    case "raw":
      return <Raw file={wanted.file} />;
    case "help":
      return <Help />;
    case "clear":
      return <Clear />;
    case "go":
      return <GoTo />;
    case "rename":
      return current && <Rename analysis={current} subject={key} />;
    case "comment":
      return <Comment subject={key} />;
    case "share":
      return current && <Share analysis={current} />;
    case "export":
      return current && <Export analysis={current} />;
    default:
      return null;
  }
}
