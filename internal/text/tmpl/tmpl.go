// Package tmpl runs users' Go templates with sprig's functions, within
// limits on output and time.
package tmpl

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"gresgen/internal/text"
)

const (
	// MaxBytes limits a template's output. It is three times the size of the
	// gres.conf for 10,000 nodes that have 8 GPUs each and all differ.
	MaxBytes = 32 * text.MiB
	// maxTime limits one run of a template.
	maxTime = 20 * time.Second
)

// Funcs returns sprig's functions without the one that uses the network.
var Funcs = sync.OnceValue(func() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	delete(funcs, "getHostByName")
	return funcs
})

// Repeatable returns the functions whose result depends only on their arguments.
var Repeatable = sync.OnceValue(func() template.FuncMap {
	funcs := maps.Clone(Funcs())
	hermetic := sprig.HermeticTxtFuncMap()
	maps.DeleteFunc(funcs, func(name string, _ any) bool { return hermetic[name] == nil || missedBySprig(name) })
	return funcs
})

// missedBySprig reports whether sprig lists a function as repeatable although its
// result depends on the clock, the time zone, random numbers or the order of a map.
func missedBySprig(name string) bool {
	switch name {
	case "ago", "durationRound", "toDate", "mustToDate":
		return true
	case "randInt", "shuffle", "bcrypt", "htpasswd", "encryptAES":
		return true
	case "keys", "values":
		return true
	}
	// genPrivateKey, genCA and the others make random keys.
	return strings.HasPrefix(name, "gen")
}

// Parse reads a template in which a missing key is an error.
func Parse(name, source string, funcs template.FuncMap) (*template.Template, error) {
	return template.New(name).Option("missingkey=error").Funcs(funcs).Parse(source)
}

// Run executes t and returns its complete output, or an error and no output.
func Run[Data any](t *template.Template, data Data, maxBytes int) ([]byte, error) {
	out := &limitedBuffer{room: maxBytes}
	done := make(chan error, 1)
	go func() { done <- t.Execute(out, data) }()
	timer := time.NewTimer(maxTime)
	defer timer.Stop()
	select {
	case err := <-done:
		if out.overflowed {
			return nil, fmt.Errorf("template: %s: the output exceeds the limit of %d bytes", t.Name(), maxBytes)
		}
		if err != nil {
			return nil, err
		}
		return out.written.Bytes(), nil
	case <-timer.C:
		return nil, fmt.Errorf("template: %s: it ran longer than the limit of %s", t.Name(), maxTime)
	}
}

// limitedBuffer fails a write for which it has no room, which stops the template.
type limitedBuffer struct {
	written    bytes.Buffer
	room       int
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(p) > b.room {
		b.overflowed = true
		return 0, bytes.ErrTooLarge
	}
	b.room -= len(p)
	return b.written.Write(p)
}
