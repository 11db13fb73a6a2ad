package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// progress shows how many inventories have been read, once that has taken a moment, and only on a terminal.
type progress struct {
	count      int
	onTerminal bool
	next       time.Time
	shown      bool
}

func newProgress() *progress {
	return &progress{onTerminal: term.IsTerminal(int(os.Stderr.Fd())), next: time.Now().Add(300 * time.Millisecond)}
}

func (p *progress) show() {
	if p.onTerminal && time.Now().After(p.next) {
		fmt.Fprintf(os.Stderr, "\rgresgen: read %d inventories", p.count)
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
