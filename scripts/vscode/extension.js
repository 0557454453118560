// The extension runs `txco lsp` for txcl files. All that it knows of the language is in its grammars.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/** Starts and stops wait for each other here, so that only one server runs. */
let pending = Promise.resolve();

/** @param {vscode.ExtensionContext} context */
function activate(context) {
  const log = vscode.window.createOutputChannel("txco", { log: true });
  const ruleFiles = vscode.workspace.createFileSystemWatcher("**/*.txcl");
  const restart = () => {
    pending = pending.then(stop).then(() => start(context, log, ruleFiles));
    return pending;
  };
  context.subscriptions.push(
    log,
    ruleFiles,
    vscode.commands.registerCommand("txco.restart", restart),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("txco.path")) {
        restart();
      }
    }),
  );
  return restart();
}

function deactivate() {
  return pending.then(stop);
}

/**
 * @param {vscode.ExtensionContext} context
 * @param {vscode.LogOutputChannel} log
 * @param {vscode.FileSystemWatcher} ruleFiles
 */
async function start(context, log, ruleFiles) {
  const command = vscode.workspace.getConfiguration("txco").get("path", "") || "txco";
  // The server starts in the workspace by default, and Windows looks for a program there before PATH.
  const cwd = vscode.workspace.isTrusted ? undefined : context.extensionPath;
  client = new LanguageClient(
    "txco",
    { command, args: ["lsp"], options: { cwd } },
    {
      documentSelector: [
        { language: "txcl", scheme: "file" },
        { language: "txcl", scheme: "untitled" },
      ],
      outputChannel: log,
      synchronize: { fileEvents: ruleFiles },
    },
  );
  try {
    await client.start();
  } catch {
    // The client has logged the cause. The offer is not awaited, since a restart would wait for its answer.
    offerSetting(command);
  }
}

async function stop() {
  const stopping = client;
  client = undefined;
  // Stopping fails if the server never started or does not answer. The client ends its process all the same.
  await stopping?.dispose().catch(() => {});
}

/** @param {string} command */
async function offerSetting(command) {
  const message = `"${command} lsp" did not start. Install or upgrade txco, or set txco.path to where it is.`;
  if (await vscode.window.showErrorMessage(message, "Open Setting")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", "txco.path");
  }
}

module.exports = { activate, deactivate };
