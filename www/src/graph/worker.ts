import { serve } from "../engine/remote";
import { layOut } from "./routing";

const methods = { layOut };

export type LayoutMethods = typeof methods;

serve(methods);
