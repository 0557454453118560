package lsp

// These are the parts of the protocol's messages that txco uses, as of version 3.17. They are our own
// because no library of them is both well kept and light: github.com/tliron/glsp has had no release since
// March 2024, and go.lsp.dev/protocol is some 80,000 lines on an experimental JSON package.

const (
	syncWholeText = 1

	severityError   = 1
	severityWarning = 2

	completionFunction = 3
	completionField    = 5
	completionVariable = 6
	completionModule   = 9
	completionProperty = 10
	completionValue    = 12
	completionKeyword  = 14
	completionConstant = 21
	completionStruct   = 22

	symbolNamespace = 3
	symbolInterface = 11
	symbolFunction  = 12
	symbolEvent     = 24
)

type initializeParams struct {
	Capabilities clientCapabilities `json:"capabilities"`
}

type clientCapabilities struct {
	General struct {
		PositionEncodings []encoding `json:"positionEncodings"`
	} `json:"general"`
	Workspace struct {
		DidChangeWatchedFiles struct {
			DynamicRegistration bool `json:"dynamicRegistration"`
		} `json:"didChangeWatchedFiles"`
	} `json:"workspace"`
}

type initializeResult struct {
	Capabilities serverCapabilities `json:"capabilities"`
	ServerInfo   serverInfo         `json:"serverInfo"`
}

type serverInfo struct {
	Name string `json:"name"`
}

type serverCapabilities struct {
	PositionEncoding encoding     `json:"positionEncoding"`
	Sync             syncOptions  `json:"textDocumentSync"`
	Completion       triggers     `json:"completionProvider"`
	SignatureHelp    triggers     `json:"signatureHelpProvider"`
	SemanticTokens   tokenOptions `json:"semanticTokensProvider"`
	Hover            bool         `json:"hoverProvider"`
	Definition       bool         `json:"definitionProvider"`
	References       bool         `json:"referencesProvider"`
	DocumentSymbol   bool         `json:"documentSymbolProvider"`
	Formatting       bool         `json:"documentFormattingProvider"`
	CodeAction       bool         `json:"codeActionProvider"`
}

type syncOptions struct {
	OpenClose bool `json:"openClose"`
	Change    int  `json:"change"`
	Save      bool `json:"save"`
}

type triggers struct {
	Characters []string `json:"triggerCharacters"`
}

type tokenOptions struct {
	Legend tokenLegend `json:"legend"`
	Full   bool        `json:"full"`
}

type tokenLegend struct {
	Types     []string `json:"tokenTypes"`
	Modifiers []string `json:"tokenModifiers"`
}

type position struct {
	Line      int `json:"line"`
	Character int `json:"character"`
}

type textRange struct {
	Start position `json:"start"`
	End   position `json:"end"`
}

type location struct {
	URI   string    `json:"uri"`
	Range textRange `json:"range"`
}

type textEdit struct {
	Range   textRange `json:"range"`
	NewText string    `json:"newText"`
}

type textDocument struct {
	URI     string `json:"uri"`
	Version int    `json:"version"`
	Text    string `json:"text"`
}

// syncParams has the fields of every notification about a document.
type syncParams struct {
	TextDocument   textDocument `json:"textDocument"`
	ContentChanges []struct {
		Text string `json:"text"`
	} `json:"contentChanges"`
}

// queryParams has the fields of every request about a document.
type queryParams struct {
	TextDocument textDocument `json:"textDocument"`
	Position     position     `json:"position"`
	Range        textRange    `json:"range"`
	Context      struct {
		Diagnostics        []struct{} `json:"diagnostics"`
		IncludeDeclaration bool       `json:"includeDeclaration"`
	} `json:"context"`
}

type publishParams struct {
	URI         string       `json:"uri"`
	Version     *int         `json:"version,omitempty"`
	Diagnostics []diagnostic `json:"diagnostics"`
}

type diagnostic struct {
	Range    textRange `json:"range"`
	Severity int       `json:"severity"`
	Source   string    `json:"source"`
	Message  string    `json:"message"`
}

type codeAction struct {
	Title       string        `json:"title"`
	Kind        string        `json:"kind"`
	IsPreferred bool          `json:"isPreferred"`
	Diagnostics []diagnostic  `json:"diagnostics"`
	Edit        workspaceEdit `json:"edit"`
}

type workspaceEdit struct {
	Changes map[string][]textEdit `json:"changes"`
}

type markup struct {
	Kind  string `json:"kind"`
	Value string `json:"value"`
}

type completionItem struct {
	Label         string   `json:"label"`
	Kind          int      `json:"kind,omitempty"`
	Detail        string   `json:"detail,omitempty"`
	Documentation markup   `json:"documentation,omitzero"`
	TextEdit      textEdit `json:"textEdit"`
}

type hover struct {
	Contents markup    `json:"contents"`
	Range    textRange `json:"range"`
}

type signatureHelp struct {
	Signatures      []signature `json:"signatures"`
	ActiveParameter int         `json:"activeParameter"`
}

type signature struct {
	Label         string      `json:"label"`
	Documentation markup      `json:"documentation,omitzero"`
	Parameters    []parameter `json:"parameters,omitempty"`
}

type parameter struct {
	Label [2]int `json:"label"` // where it starts and ends in the signature's label
}

type symbol struct {
	Name           string    `json:"name"`
	Detail         string    `json:"detail,omitempty"`
	Kind           int       `json:"kind"`
	Range          textRange `json:"range"`
	SelectionRange textRange `json:"selectionRange"`
	Children       []symbol  `json:"children,omitempty"`
}

type semanticTokens struct {
	Data []int `json:"data"`
}
