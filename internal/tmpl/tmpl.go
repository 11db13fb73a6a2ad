// Package tmpl runs users' Go templates with sprig's functions, within limits.
package tmpl

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"gresgen/internal/text"
)

const (
	// maxCount bounds what one call of repeat, until, seq and the like may make.
	maxCount = 1 << 20
	// MaxBytes bounds a template's output and any text in it. It is three times
	// the gres.conf of 10,000 unlike 8-GPU nodes.
	MaxBytes = 32 * text.MiB
	// maxTime bounds one run of a template.
	maxTime = 20 * time.Second
)

// Funcs returns sprig's functions without the one that reaches the network.
var Funcs = sync.OnceValue(func() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	delete(funcs, "getHostByName")
	// These replace text/template's own, so that they are bounded too.
	funcs["print"], funcs["printf"], funcs["println"] = fmt.Sprint, fmt.Sprintf, fmt.Sprintln
	boundArguments(funcs)
	boundResults(funcs)
	return funcs
})

// Repeatable returns the functions whose result depends only on their arguments.
var Repeatable = sync.OnceValue(func() template.FuncMap {
	funcs, hermetic := maps.Clone(Funcs()), sprig.HermeticTxtFuncMap()
	maps.DeleteFunc(funcs, func(name string, _ any) bool {
		// sprig's own list of repeatable functions lets these through.
		missed := slices.Contains([]string{"ago", "durationRound", "toDate", "mustToDate", "randInt", "shuffle", "keys", "values", "bcrypt", "htpasswd", "encryptAES"}, name)
		return hermetic[name] == nil || missed || strings.HasPrefix(name, "gen")
	})
	return funcs
})

// boundArguments wraps the functions that turn a small number into a large value, which
// would fill memory before anything is written.
func boundArguments(funcs template.FuncMap) {
	within := func(counts ...int) {
		product := 1
		for _, n := range counts {
			if product *= max(n, -n, 1); max(n, -n) > maxCount || product > maxCount {
				// text/template turns a function's panic into an error with the line.
				panic(fmt.Errorf("the result is past the limit of %d items", maxCount))
			}
		}
	}
	for name, f := range funcs {
		switch f := f.(type) {
		case func(int) []int: // until
			funcs[name] = func(n int) []int { within(n); return f(n) }
		case func(int, int, int) []int: // untilStep
			funcs[name] = func(from, to, step int) []int { within(from); within(to); return f(from, to, step) }
		case func(int) string: // randAlpha and its kin
			funcs[name] = func(n int) string { within(n); return f(n) }
		case func(int) (string, error): // randBytes
			funcs[name] = func(n int) (string, error) { within(n); return f(n) }
		case func(...int) string: // seq
			funcs[name] = func(bounds ...int) string {
				for _, n := range bounds {
					within(n)
				}
				return f(bounds...)
			}
		case func(int, string) string:
			if name == "repeat" {
				funcs[name] = func(n int, s string) string { within(n, len(s)); return f(n, s) }
			} else if strings.HasSuffix(name, "indent") {
				funcs[name] = func(n int, s string) string { within(n, strings.Count(s, "\n")); return f(n, s) }
			}
		}
	}
}

// boundResults wraps every function, since a loop
// can double a value without writing it.
func boundResults(funcs template.FuncMap) {
	for name, f := range funcs {
		inner := reflect.ValueOf(f)
		call := inner.Call
		if inner.Type().IsVariadic() {
			call = inner.CallSlice
		}
		funcs[name] = reflect.MakeFunc(inner.Type(), func(args []reflect.Value) []reflect.Value {
			results := call(args)
			result := reflect.ValueOf(results[0].Interface())
			if result.Kind() == reflect.String && result.Len() > MaxBytes || result.Kind() == reflect.Slice && result.Len() > maxCount {
				panic(errors.New("the result is past the limit on a value's size"))
			}
			return results
		}).Interface()
	}
}

// Parse reads a template in which a missing key is an error.
func Parse(name, source string, funcs template.FuncMap) (*template.Template, error) {
	return template.New(name).Option("missingkey=error").Funcs(funcs).Parse(source)
}

// Run executes t and returns its output, whole or not at all.
func Run[Data any](t *template.Template, data Data, maxBytes int) ([]byte, error) {
	out := &limited{room: maxBytes}
	done := make(chan error, 1)
	go func() { done <- t.Execute(out, data) }()
	timer := time.NewTimer(maxTime)
	defer timer.Stop()
	select {
	case err := <-done:
		if out.room < 0 {
			return nil, fmt.Errorf("template: %s: the output is past the limit of %d bytes", t.Name(), maxBytes)
		} else if err != nil {
			return nil, err
		}
		return out.written.Bytes(), nil
	case <-timer.C:
		return nil, fmt.Errorf("template: %s: it ran past the limit of %s", t.Name(), maxTime)
	}
}

type limited struct {
	written bytes.Buffer
	room    int
}

func (l *limited) Write(p []byte) (int, error) {
	if l.room -= len(p); l.room < 0 {
		return 0, bytes.ErrTooLarge
	}
	return l.written.Write(p)
}
