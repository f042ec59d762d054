// Starts the system's Chromium, for the tests and for the benchmark.

import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { chromium } from "playwright-core";

export function launchChromium() {
  const name = process.env.CHROMIUM ?? "chromium";
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => resolve(folder, name)).find(existsSync);
  if (!executablePath) throw new Error(`${name} is not on the PATH; install Chromium, or set CHROMIUM to its path`);
  return chromium.launch({ executablePath });
}
