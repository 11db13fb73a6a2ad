package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// progress shows a count once the work has taken a moment, and only on a terminal.
type progress struct {
	// format has a place for the count.
	format     string
	onTerminal bool
	next       time.Time
	shown      bool
}

func newProgress(format string) *progress {
	return &progress{
		format:     format,
		onTerminal: term.IsTerminal(int(os.Stderr.Fd())),
		next:       time.Now().Add(300 * time.Millisecond),
	}
}

func (p *progress) show(count int) {
	if p.onTerminal && time.Now().After(p.next) {
		fmt.Fprintf(os.Stderr, "\rgresgen: "+p.format, count)
		p.next = time.Now().Add(100 * time.Millisecond)
		p.shown = true
	}
}

// finish erases the line.
func (p *progress) finish() {
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
