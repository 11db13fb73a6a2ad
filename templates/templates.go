// Package templates lays out a generator.Plan as text. A template decides
// nothing: all that it prints is in the plan.
package templates

import (
	"bytes"
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"gresgen/generator"
	"gresgen/internal/text"
	"gresgen/internal/tmpl"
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

// Builtin returns a built-in template.
func Builtin(name string) (*Template, error) {
	source, err := Source(name)
	if err != nil {
		return nil, err
	}
	parsed, err := tmpl.Parse(name, source, sprig.TxtFuncMap())
	return &Template{parsed, true}, err
}

// Parse reads a Go template that may use sprig's functions, except those that
// reach the network. Errors give name and the line.
func Parse(name, source string) (*Template, error) {
	parsed, err := tmpl.Parse(name, source, tmpl.Funcs())
	if err != nil {
		return nil, err
	}
	return &Template{parsed: parsed}, nil
}

// Render returns the plan as text, whole or not at all.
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
