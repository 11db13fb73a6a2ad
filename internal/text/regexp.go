package text

import (
	"regexp"
	"sync"
)

// LazyRegexp compiles a pattern when it is first used, which keeps a plain run quick.
func LazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
