// Package templates formats a generator.Plan as text. A template makes no
// decisions: everything that it prints is in the plan.
package templates

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"gresgen/generator"
	"gresgen/internal/text"
	"gresgen/internal/text/tmpl"
)

//go:embed *.tmpl
var files embed.FS

// Names lists the built-in templates, which are the command's formats.
func Names() []string { return []string{"gres.conf", "slurm.conf", "gres", "json"} }

// Source returns the text of a built-in template.
func Source(name string) (string, error) {
	if !slices.Contains(Names(), name) {
		return "", fmt.Errorf("%s is not one of %s", text.Quote(name), strings.Join(Names(), ", "))
	}
	data, err := files.ReadFile(name + ".tmpl")
	return string(data), err
}

// Template is a parsed template.
type Template struct {
	parsed *template.Template
	// builtin templates run without limits, so that no fleet is too large for them.
	builtin bool
}

// builtinFuncs holds the only two functions of sprig that the built-in templates
// use, so that a plain run does not build sprig's whole map. They must give the same
// results as sprig's, because a user's copy of a built-in template runs with those.
var builtinFuncs = template.FuncMap{
	"join":             join,
	"mustToPrettyJson": prettyJSON,
}

func join(separator string, items []string) string { return strings.Join(items, separator) }

func prettyJSON(value any) (string, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	return string(data), err
}

// Builtin returns a built-in template.
func Builtin(name string) (*Template, error) {
	source, err := Source(name)
	if err != nil {
		return nil, err
	}
	parsed, err := tmpl.Parse(name, source, builtinFuncs)
	if err != nil {
		return nil, err
	}
	return &Template{parsed: parsed, builtin: true}, nil
}

// Parse reads a Go template that may use sprig's functions, except those that
// use the network. Errors give the name and the line.
func Parse(name, source string) (*Template, error) {
	parsed, err := tmpl.Parse(name, source, tmpl.Funcs())
	if err != nil {
		return nil, err
	}
	return &Template{parsed: parsed}, nil
}

// Render returns the plan as text. After an error it returns no text.
func (t *Template) Render(plan *generator.Plan) ([]byte, error) {
	if !t.builtin {
		return tmpl.Run(t.parsed, plan, tmpl.MaxBytes)
	}
	var out bytes.Buffer
	if err := t.parsed.Execute(&out, plan); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
