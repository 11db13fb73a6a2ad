package gather

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// maxSize is the limit on one inventory, and so on one line.
const maxSize = 1 * text.MiB

var errTooLarge = fmt.Errorf("an inventory in it is larger than the limit of %d MiB", maxSize/text.MiB)

// The limits on one input. Slurm itself has room for no more nodes than this.
const (
	maxHosts = 1 << 16
	// maxUnfinished bounds the inventories that have begun and not ended, in bytes.
	maxUnfinished = 256 * text.MiB
)

// ErrEndless marks an input that is past a limit on its length. It makes all else that is wrong with it irrelevant.
var ErrEndless = fmt.Errorf("it is past the limit of %d hosts or inventories, %d MiB of unfinished inventories, "+
	"or %d MiB of empty lines", maxHosts, maxUnfinished/text.MiB, maxSize/text.MiB)

// document is the text of one JSON object.
type document struct {
	// label is the host that pdsh or clush put before its lines, or "".
	label     string
	firstLine int
	json      []byte
	// depth counts the braces that are open.
	depth int
}

// splitter cuts a stream into documents. Lines with different labels may be interleaved.
type splitter struct {
	open  map[string]*document
	order []*document
	found func(document)
	// These count toward the limits, in bytes.
	unfinished, empty int
}

// split passes on each document in the input, and stops at the first text that belongs to none.
func split(input io.Reader, found func(document)) error {
	s := splitter{open: map[string]*document{}, found: found}
	lines := bufio.NewScanner(text.Decode(input))
	lines.Buffer(nil, maxSize)
	for number := 1; lines.Scan(); number++ {
		if err := s.addLine(lines.Bytes(), number); err != nil {
			return err
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return errTooLarge
	} else if err != nil {
		return text.Cause(err)
	}
	if len(s.order) == 0 {
		return errors.New("it is empty; save the output of `gresgen probe` again")
	}
	// The reader of inventories explains what is wrong with those that never ended.
	for _, doc := range s.order {
		if doc.depth > 0 {
			found(*doc)
		}
	}
	return nil
}

func (s *splitter) addLine(line []byte, number int) error {
	label, rest := s.cutLabel(line)
	for {
		doc := s.open[label]
		if doc == nil {
			rest = bytes.TrimLeft(rest, " \t\r\ufeff")
			if len(rest) == 0 {
				return s.countEmpty(line)
			}
			if len(s.order) == maxHosts {
				return ErrEndless
			}
			if rest[0] != '{' {
				return fmt.Errorf("line %d is not an inventory or a part of one: %s; "+
					"give only what `gresgen probe` prints, without login banners or error messages",
					number, text.Quote(string(line)))
			}
			doc = &document{label: label, firstLine: number}
			s.open[label] = doc
			s.order = append(s.order, doc)
		}
		used := doc.read(rest)
		if len(doc.json) > maxSize {
			return errTooLarge
		}
		s.unfinished += used + 1
		if s.unfinished > maxUnfinished {
			return ErrEndless
		}
		if doc.depth > 0 {
			doc.json = append(doc.json, '\n')
			return nil
		}
		s.found(*doc)
		s.unfinished -= len(doc.json) + 1
		s.empty = 0
		doc.json = nil
		delete(s.open, label)
		rest = rest[used:]
	}
}

// countEmpty counts a line that has nothing but a label, or the end of a document.
func (s *splitter) countEmpty(line []byte) error {
	s.empty += min(len(line), hostlist.MaxNameLength) + 1
	if s.empty > maxSize {
		return ErrEndless
	}
	return nil
}

// cutLabel splits off a leading "host: ". Inside a document without labels, no line has one.
func (s *splitter) cutLabel(line []byte) (label string, rest []byte) {
	if s.open[""] != nil {
		return "", line
	}
	if before, after, found := bytes.Cut(line, []byte(": ")); found && bytes.Contains(before, []byte(":")) {
		if _, err := netip.ParseAddr(string(before)); err == nil {
			return string(before), after
		}
	}
	before, after, found := bytes.Cut(line, []byte(":"))
	// clush repeats the user of user@host.
	if user, host, hasUser := bytes.Cut(before, []byte("@")); hasUser && hostlist.ValidName(string(user)) {
		before = host
	}
	if !found || !hostlist.ValidName(string(before)) {
		return "", line
	}
	return string(before), after
}

// read adds a line up to the document's end, and returns how many bytes that was.
func (d *document) read(line []byte) (used int) {
	inString := false
	for used < len(line) {
		c := line[used]
		used++
		switch {
		case inString && c == '\\' && used < len(line):
			used++
		case c == '"':
			inString = !inString
		case !inString && c == '{':
			d.depth++
		case !inString && c == '}':
			d.depth--
		}
		if d.depth == 0 {
			break
		}
	}
	d.json = append(d.json, line[:used]...)
	return used
}
