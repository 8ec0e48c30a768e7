// Starts `clinker lsp` for YAML and CXL files. The server tells pipelines from other YAML.

import { workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

export async function activate(): Promise<void> {
  const command = workspace.getConfiguration("clinker").get("path", "clinker");
  const documentSelector = [
    ...["yaml", "cxl"].map((language) => ({ scheme: "file", language })),
    { scheme: "file", pattern: "**/*.{conf,config,hocon,template}" },
  ];
  client = new LanguageClient("clinker", "Clinker", { command, args: ["lsp"] }, { documentSelector });
  await client.start();
}

export async function deactivate(): Promise<void> {
  await client?.stop();
}
