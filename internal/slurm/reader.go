package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// The limits on a site's files, far above any real cluster's.
const (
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
	data, err := text.FromFile(path, text.MaxConfigSize, text.ReadRaw)
	if err != nil {
		return "", err
	}
	f[path] = string(data)
	return f[path], nil
}

// Reading is the problems that Slurm meets while it reads a file and its includes.
type Reading struct {
	// Paths are the file's own, and those of the files that it includes.
	Paths  []string
	Errors []SyntaxError
	// MovedIncludes are those that Slurm will not find once it has IncludesBesideSlurmConf.
	MovedIncludes []SyntaxError
	// Copied are the files of a copy that were read in place of an absolute Include.
	Copied []string
}

// reader walks one configuration file and those that it includes.
type reader struct {
	Reading
	files   Files
	version Version
	// dir is slurm.conf's directory.
	dir     string
	cluster string
	isCopy  bool
	// silencesWildcards is DebugFlags=GLOB_SILENCE, which never applies to slurm.conf itself.
	silencesWildcards bool
	// handle receives each statement. Its error refuses the input as a whole.
	handle func(Statement) error
	// handleComment receives each comment that has a line to itself. It may be nil.
	handleComment func(Statement)
	openFiles     []string
	// These count toward the limits.
	size, includes, names int
	expanded              map[string][]string
	meanings              map[Values]*Meaning
}

const byteOrderMark = "\ufeff"

func (r *reader) walk(path string) error {
	content, err := r.files.read(path)
	if err != nil {
		return err
	}
	r.openFiles = append(r.openFiles, filepath.Clean(path))
	defer func() { r.openFiles = r.openFiles[:len(r.openFiles)-1] }()
	r.Paths = append(r.Paths, path)
	r.size += len(content)
	if r.size > text.MaxConfigSize {
		return fmt.Errorf("%s: with its includes it is larger than the limit of %d MiB",
			r.openFiles[0], text.MaxConfigSize/text.MiB)
	}

	firstLine := Pos{File: path, Line: 1}
	if strings.Contains(content, "\x00") {
		r.fail(firstLine, "the file has NUL bytes, so it is UTF-16 or not text", "save it as plain UTF-8")
		return nil
	}
	if rest, marked := strings.CutPrefix(content, byteOrderMark); marked {
		r.fail(firstLine, "the file starts with a byte-order mark", "save it as UTF-8 without one")
		// Spaces keep the offsets true, and let the rest be read.
		content = strings.Repeat(" ", len(byteOrderMark)) + rest
	}
	for statement, code := range logicalLines(path, content) {
		if err := r.readStatement(statement, code); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readStatement(statement Statement, code string) error {
	if strings.Trim(code, space) == "" {
		if r.handleComment != nil {
			r.handleComment(statement)
		}
		return nil
	}
	const keyword = "include"
	isInclude := len(code) > len(keyword) && strings.EqualFold(code[:len(keyword)], keyword) &&
		isSpace(code[len(keyword)])
	if isInclude {
		return r.include(statement.Pos, strings.Fields(code[len(keyword):]))
	}
	pairs, rest := cutPairs(code)
	if rest != "" {
		r.fail(statement.Pos, text.Quote(rest)+" is not Key=Value", `fix it, or start a comment with "#"`)
	}
	if len(pairs) == 0 {
		return nil
	}
	statement.Pairs = pairs
	return r.handle(statement)
}

func (r *reader) include(at Pos, names []string) error {
	hasWildcard := len(names) == 1 && strings.Contains(names[0], "*")
	if hasWildcard && r.silencesWildcards && r.version.Has(SkipsWildcardIncludes) {
		return nil
	}
	if hasWildcard || len(names) != 1 {
		r.fail(at, "Include takes one file, without wildcards", "write one Include line for each file")
		return nil
	}
	path := r.locate(at, strings.ReplaceAll(names[0], "%c", strings.ToLower(r.cluster)))
	r.includes++
	switch {
	case slices.Contains(r.openFiles, filepath.Clean(path)):
		return fmt.Errorf("%s: Include loop: %s includes itself; remove this line", at, path)
	case len(r.openFiles) > maxIncludeDepth || r.includes > maxIncludes:
		return fmt.Errorf("%s: Include is past the limit of %d levels or %d files", at, maxIncludeDepth, maxIncludes)
	}
	_, err := r.files.read(path)
	if err != nil && strings.ContainsAny(names[0], `"'`) {
		return fmt.Errorf("%s: Slurm takes the quotes in Include %s for a part of the name; remove them", at, names[0])
	}
	if err != nil {
		return fmt.Errorf("%s: Include: %w", at, err)
	}
	return r.walk(path)
}

// locate returns the path of the file that an Include names.
func (r *reader) locate(at Pos, name string) string {
	if filepath.IsAbs(name) {
		return r.inCopy(name)
	}
	besideSlurmConf := filepath.Join(r.dir, name)
	// A gres.conf that is given from elsewhere is judged as if it were deployed beside slurm.conf.
	isNested := len(r.openFiles) > 1
	if r.version.Has(IncludesBesideSlurmConf) || !isNested {
		return besideSlurmConf
	}
	if _, err := (Files{}).read(besideSlurmConf); err != nil {
		r.MovedIncludes = append(r.MovedIncludes, SyntaxError{
			Pos:     at,
			Problem: "Include looks for " + name + " beside slurm.conf, where there is no such file",
			Fix:     "give the file's absolute path",
		})
	}
	return filepath.Join(filepath.Dir(at.File), name)
}

// inCopy returns a copy's own file for an absolute path: the one that has the same place below its slurm.conf.
func (r *reader) inCopy(path string) string {
	if !r.isCopy {
		return path
	}
	parts := strings.Split(filepath.Clean(path), "/")
	for i := 2; i < len(parts); i++ {
		home := strings.Join(parts[:i], "/")
		own := filepath.Join(r.dir, filepath.Join(parts[i:]...))
		ownInfo, ownErr := os.Stat(own)
		info, err := os.Stat(path)
		if ownErr == nil && (err != nil || hasSlurmConf(home) && !os.SameFile(info, ownInfo)) {
			r.Copied = append(r.Copied, own)
			return own
		}
	}
	return path
}

// hasSlurmConf reports whether a directory holds a site's files.
func hasSlurmConf(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "slurm.conf"))
	return err == nil
}

func (r *reader) fail(at Pos, problem, fix string) {
	r.Errors = append(r.Errors, SyntaxError{Pos: at, Problem: problem, Fix: fix})
}

// expand is hostlist.Expand within the limit on names. Equal lists share their
// result, so callers must not change it.
func (r *reader) expand(list string) ([]string, error) {
	names, known := r.expanded[list]
	if !known {
		var err error
		names, err = hostlist.Expand(list)
		if err != nil {
			return nil, err
		}
		if r.expanded == nil {
			r.expanded = map[string][]string{}
		}
		r.expanded[list] = names
	}
	r.names += len(names)
	if r.names > maxNames {
		return nil, fmt.Errorf("the file's lists together are %w of %d names", hostlist.ErrTooLong, maxNames)
	}
	return names, nil
}
