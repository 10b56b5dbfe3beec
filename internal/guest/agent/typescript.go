package agent

import (
	"encoding/json"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"cofferdam/internal/wire"
)

// translate returns what the interpreter's script is to read, or else what is
// wrong with the code. TypeScript loses its types here, unchecked, because
// starting a compiler would cost an emulated guest far more than the work does.
func translate(run *wire.Run) (code, complaint string) {
	if run.Language != wire.TypeScript {
		return run.Code, ""
	}
	options := api.TransformOptions{
		Loader: api.LoaderTS, Sourcefile: "main.ts", Charset: api.CharsetUTF8,
		Sourcemap: api.SourceMapExternal, SourcesContent: api.SourcesContentExclude,
		// Node has neither yet.
		Supported: map[string]bool{"decorators": false, "using": false},
	}
	if run.Session {
		// An import that this call does not use may be meant for the next.
		options.TsconfigRaw = `{"compilerOptions": {"verbatimModuleSyntax": true}}`
	}
	result := api.Transform(run.Code, options)
	if len(result.Errors) > 0 {
		return "", strings.Join(api.FormatMessages(result.Errors, api.FormatMessagesOptions{Kind: api.ErrorMessage}), "")
	}
	encoded, err := json.Marshal(map[string]string{"code": string(result.Code), "map": string(result.Map), "source": run.Code})
	if err != nil {
		return "", err.Error()
	}
	return string(encoded), ""
}
