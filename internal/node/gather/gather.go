// Package gather reads inventories from files, directories and streams.
package gather

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Files replaces each directory among the paths with its *.json files.
func Files(paths []string) (files []string, anyDirectory bool, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		found, err := filesIn(path)
		if err != nil {
			return nil, false, err
		}
		files = append(files, found...)
		anyDirectory = true
	}
	return files, anyDirectory, nil
}

func filesIn(dir string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", dir, text.Cause(err))
	}
	for _, entry := range entries {
		// Editors, rsync and macOS leave files that start with a dot.
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".json") && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(dir, name))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no *.json; save each node's `gresgen probe` there", dir)
	}
	return files, nil
}

// Item is one inventory, or the reason why one could not be read.
type Item struct {
	// Source names the item in messages. Err already starts with it.
	Source string
	Inv    *inventory.Inventory
	Err    error
	// Label is the name under which pdsh reached the host, if the host does not know itself by it.
	Label string
	// InStream says that the input has labels, or had another inventory before this one.
	InStream bool
}

// readAhead is how many inventories are decoded while earlier ones are in use.
const readAhead = 16

// Read yields the inventories in the files, in order. The caller must take them all.
func Read(files []string, stdin io.Reader) iter.Seq[Item] {
	queue := make(chan chan Item, readAhead)
	enqueue := func(produce func() Item) {
		pending := make(chan Item, 1)
		queue <- pending
		go func() { pending <- produce() }()
	}
	go func() {
		defer close(queue)
		for _, file := range files {
			if err := readFile(file, stdin, enqueue); err != nil {
				enqueue(func() Item { return Item{Source: file, Err: err} })
			}
		}
	}()
	return func(yield func(Item) bool) {
		var lastCPU inventory.Topology
		for pending := range queue {
			item := <-pending
			// Nodes of one kind come in a row, and a fleet needs much less memory if they share this.
			if item.Inv != nil && reflect.DeepEqual(item.Inv.CPU, lastCPU) {
				item.Inv.CPU = lastCPU
			} else if item.Inv != nil {
				lastCPU = item.Inv.CPU
			}
			if !yield(item) {
				return
			}
		}
	}
}

func readFile(file string, stdin io.Reader, enqueue func(func() Item)) error {
	name := "stdin"
	input := stdin
	if file != Stdin {
		opened, err := os.Open(file)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", file, text.Cause(err))
		}
		defer opened.Close()
		name = file
		input = opened
	}
	count := 0
	err := split(input, func(doc document) {
		count++
		item := Item{Source: name, InStream: doc.label != "" || count > 1}
		if doc.label != "" {
			item.Source += " (" + doc.label + ")"
		} else if count > 1 {
			item.Source += fmt.Sprintf(" (from line %d)", doc.firstLine)
		}
		enqueue(func() Item { return decode(item, doc) })
	})
	return errlist.Prefix(name, err)
}

func decode(item Item, doc document) Item {
	inv, err := inventory.Read(bytes.NewReader(doc.json))
	if err != nil {
		item.Err = errlist.Prefix(item.Source, err)
		return item
	}
	if strings.ContainsAny(inv.Host, ",[] \t\n") {
		item.Err = fmt.Errorf(`%s: "host" is %s, but an inventory is of one host; `+
			"to use it for several identical nodes, give their list with --node-name", item.Source, text.Quote(inv.Host))
		return item
	}
	// pdsh reached the host by its label, so slurm.conf may know it by that name.
	label, _, _ := strings.Cut(doc.label, ".")
	address, _ := netip.ParseAddr(doc.label)
	if label != "" && label != inv.Host && !address.IsValid() && !slices.Contains(inv.Aliases, label) {
		item.Label = label
		inv.Aliases = append(inv.Aliases, label)
	}
	item.Inv = inv
	return item
}
