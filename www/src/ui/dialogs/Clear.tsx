import { plural } from "../../format";
import { clearRecent, noteCount, recent } from "../../state/recent";
import { closeDialog, Modal } from "./Modal";

export function Clear() {
  const notes = recent().reduce((sum, work) => sum + noteCount(work), 0);
  return (
    <Modal title="Clear recent work?" onSubmit={() => clearRecent().then(closeDialog)}>
      <p>
        This deletes {plural(recent().length, "function")}, their files and <strong>{plural(notes, "note")}</strong>{" "}
        from this browser, and cannot be undone. Links and project files keep what they hold.
      </p>
      <div class="footer">
        <span class="spacer" />
        <button type="button" onClick={closeDialog}>
          Keep
        </button>
        <button type="submit" class="primary">
          Clear
        </button>
      </div>
    </Modal>
  );
}
