// Starts `clinker lsp` for YAML and CXL files. The server tells pipelines from other YAML.

import { window, workspace } from "vscode";
import { LanguageClient, type Middleware } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

export async function activate(): Promise<void> {
  const settings = workspace.getConfiguration("clinker");
  const command = settings.get("path", "clinker");
  const documentSelector = [
    ...["yaml", "cxl"].map((language) => ({ scheme: "file", language })),
    { scheme: "file", pattern: "**/*.{conf,config,hocon,template}" },
  ];
  const results = window.createOutputChannel("Clinker Results");
  const middleware: Middleware = {
    // The command of a code lens gives the text that it would have printed.
    async executeCommand(name, args, next) {
      const printed: unknown = await next(name, args);
      results.replace(String(printed));
      results.show(true);
      return printed;
    },
  };
  const initializationOptions = { samples: settings.get("samples", true) };
  const options = { documentSelector, middleware, initializationOptions };
  client = new LanguageClient("clinker", "Clinker", { command, args: ["lsp"] }, options);
  await client.start();
}

export async function deactivate(): Promise<void> {
  await client?.stop();
}
