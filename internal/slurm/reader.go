package slurm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// The limits on a site's files, far above any real cluster's.
const (
	// MaxFileSize bounds one file, and also a file with all that it includes.
	MaxFileSize     = 64 * text.MiB
	maxIncludeDepth = 16
	maxIncludes     = 20000
	maxNames        = 2 << 20 // in all the lists of a file with all that it includes
)

// Files holds the text of files by path. It is read before the disk, and keeps
// what is read from the disk.
type Files map[string]string

func (f Files) read(path string) (string, error) {
	if content, ok := f[path]; ok {
		return content, nil
	}
	data, err := text.FromFile(path, MaxFileSize, text.ReadRaw)
	if err == nil {
		f[path] = string(data)
	}
	return f[path], err
}

// reader walks one configuration file and those that it includes.
type reader struct {
	files Files
	// dir is slurm.conf's folder, where Slurm looks for every relative Include.
	dir     string
	cluster string
	// skipWildcards passes over an Include with a "*", which Slurm never expands.
	skipWildcards bool
	// handle takes each statement; its error refuses the input as a whole.
	handle func(Statement) error

	errors                []SyntaxError
	open                  []string
	size, includes, names int
	lists                 map[string][]string
}

func (r *reader) walk(path string) error {
	content, err := r.files.read(path)
	if err != nil {
		return err
	}
	if r.size += len(content); r.size > MaxFileSize {
		return fmt.Errorf("%s: with its includes it is larger than the limit of %d MiB", r.open[0], MaxFileSize/text.MiB)
	}
	r.open = append(r.open, filepath.Clean(path))
	defer func() { r.open = r.open[:len(r.open)-1] }()

	if strings.Contains(content, "\x00") {
		r.fail(Pos{path, 1}, "the file holds NUL bytes, so it is UTF-16 or not text", "save it as plain UTF-8")
		return nil
	}
	content, marked := strings.CutPrefix(content, "\ufeff")
	if marked {
		r.fail(Pos{path, 1}, "the file starts with a byte-order mark", "save it as UTF-8 without one")
	}
	for s, code := range logicalLines(path, content) {
		if len(code) > 7 && strings.EqualFold(code[:7], "include") && strings.IndexByte(space, code[7]) >= 0 {
			err = r.include(s.Pos, strings.Fields(code[7:]))
		} else {
			var rest string
			if s.Pairs, rest = cutPairs(code); rest != "" {
				r.fail(s.Pos, text.Quote(rest)+" is not Key=Value", `mend it, or start a comment with "#"`)
			}
			if len(s.Pairs) > 0 {
				err = r.handle(s)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) include(at Pos, words []string) error {
	if len(words) == 1 && strings.Contains(words[0], "*") && r.skipWildcards {
		return nil
	}
	if len(words) != 1 || strings.Contains(words[0], "*") {
		r.fail(at, "Include takes one file, without wildcards", "write one Include line for each file")
		return nil
	}
	path := strings.ReplaceAll(words[0], "%c", strings.ToLower(r.cluster))
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	r.includes++
	switch {
	case slices.Contains(r.open, filepath.Clean(path)):
		return fmt.Errorf("%s: Include loop: %s includes itself; remove this line", at, path)
	case len(r.open) > maxIncludeDepth || r.includes > maxIncludes:
		return fmt.Errorf("%s: Include is past the limit of %d levels or %d files", at, maxIncludeDepth, maxIncludes)
	}
	if _, err := r.files.read(path); err != nil {
		return fmt.Errorf("%s: Include: %w", at, err)
	}
	return r.walk(path)
}

func (r *reader) fail(at Pos, problem, fix string) {
	r.errors = append(r.errors, SyntaxError{at, problem, fix})
}

// expand is hostlist.Expand within the limit on names. Equal lists share their
// result, so callers must not change it.
func (r *reader) expand(list string) (names []string, err error) {
	names, known := r.lists[list]
	if !known {
		if names, err = hostlist.Expand(list); err != nil {
			return nil, err
		}
		if r.lists == nil {
			r.lists = map[string][]string{}
		}
		r.lists[list] = names
	}
	if r.names += len(names); r.names > maxNames {
		return nil, fmt.Errorf("the file's lists together are %w of %d names", hostlist.ErrTooLong, maxNames)
	}
	return names, nil
}
