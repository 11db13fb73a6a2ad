package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"gresgen/examples"
	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/generator/probe"
	"gresgen/internal/text"
)

// source is the flags that find an inventory.
type source struct {
	paths   []string
	example string
	probe   probe.Options
	timeout time.Duration
	create  bool

	// files are the paths with their folders opened, and fleet says that there
	// was a folder or more than one. open sets them.
	files []string
	fleet bool
}

func (s *source) addFlags(cmd *cobra.Command, withCreate bool) {
	group(cmd, "Which node", func(set *pflag.FlagSet) {
		set.StringArrayVar(&s.paths, "inventory", nil, "do not probe; read `PATH`: a file, a folder of *.json, or - (repeatable)")
		set.StringVar(&s.example, "example", "", "do not probe; use the built-in inventory `NAME`, such as dgx-a100")
		s.addProbeFlags(set, time.Minute)
		set.StringVar(&s.probe.Root, "root", "", "find /proc, /sys and /dev below `DIR`")
		if withCreate {
			set.BoolVar(&s.create, "create-devices", false, "have nvidia-modprobe create missing device files")
		}
	})
	completeWith(cmd, "example", examples.Names()...)
}

func (s *source) addProbeFlags(set *pflag.FlagSet, timeout time.Duration) {
	set.DurationVar(&s.timeout, "timeout", timeout, "give up on a driver that hangs for this `TIME`")
	set.StringVar(&s.probe.Library, "nvml-library", "", "load NVML from `PATH` (default libnvidia-ml.so.1)")
}

func (s *source) live() bool { return s.example == "" && len(s.paths) == 0 }

// sayIfExample is for results that have no place to say so themselves.
func (s *source) sayIfExample(cmd *cobra.Command) {
	if s.example != "" {
		say(cmd, generator.Hint, "this is the built-in example "+s.example+", not this machine")
	}
}

// open checks the flags, and finds the files.
func (s *source) open(cmd *cobra.Command) error {
	if err := cmp.Or(
		exclusive(cmd, "inventory", "example", "root", "nvml-library", "create-devices"),
		exclusive(cmd, "example", "root", "nvml-library", "create-devices"),
	); err != nil {
		return err
	}
	if s.timeout <= 0 {
		return errors.New("--timeout must be more than 0, such as 60s")
	}
	if info, err := os.Stat(cmp.Or(s.probe.Root, "/")); err != nil || !info.IsDir() {
		return fmt.Errorf("--root %s is no folder", s.probe.Root)
	}
	s.fleet = len(s.paths) > 1
	for _, path := range s.paths {
		if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
			s.files = append(s.files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", path, text.Cause(err))
		}
		before := len(s.files)
		for _, entry := range entries {
			// Editors, rsync and macOS leave files that start with a dot.
			if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".json") && name[0] != '.' {
				s.files = append(s.files, filepath.Join(path, name))
			}
		}
		if s.fleet = true; len(s.files) == before {
			return fmt.Errorf("%s holds no *.json; save each node's `gresgen probe` there", path)
		}
	}
	return nil
}

// each visits every inventory, and returns all that went wrong with any of them.
// The file is empty for a probe or an example.
func (s *source) each(cmd *cobra.Command, visit func(file string, inv *inventory.Inventory) error) error {
	if s.example != "" {
		inv, err := examples.Load(s.example)
		if err != nil {
			return fmt.Errorf("--example: %w", err)
		}
		return visit("", inv)
	}
	if s.live() {
		ctx, cancel := s.deadline(cmd)
		defer cancel()
		inv := probe.Run(ctx, s.probe)
		if s.create {
			s.createDevices(cmd, inv)
		}
		return visit("", inv)
	}
	var problems []error
	show, done := progress(len(s.files)), 0
	for pending := range readAhead(cmd, s.files) {
		show(done)
		read := <-pending
		if read.err == nil {
			read.err = about(read.file, visit(read.file, read.inv))
		}
		if done++; read.err != nil {
			problems = append(problems, read.err)
		}
	}
	show(done)
	return errors.Join(problems...)
}

type readResult struct {
	file string
	inv  *inventory.Inventory
	err  error
}

// readAhead reads a few files at a time, and yields the results in the files' order.
func readAhead(cmd *cobra.Command, files []string) <-chan chan readResult {
	queue := make(chan chan readResult, 16)
	go func() {
		defer close(queue)
		for _, file := range files {
			pending := make(chan readResult, 1)
			queue <- pending
			go func() {
				inv, err := readInventory(cmd, file)
				pending <- readResult{file, inv, err}
			}()
		}
	}()
	return queue
}

func (s *source) deadline(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(cmd.Context(), s.timeout, fmt.Errorf("no answer in %s", s.timeout))
}

func (s *source) createDevices(cmd *cobra.Command, inv *inventory.Inventory) {
	ctx, cancel := s.deadline(cmd)
	defer cancel()
	probe.CreateDevices(ctx, inv, s.probe)
}

func readInventory(cmd *cobra.Command, file string) (*inventory.Inventory, error) {
	if file == "-" {
		inv, err := inventory.Read(cmd.InOrStdin())
		return inv, about("stdin", err)
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", file, text.Cause(err))
	}
	defer f.Close()
	inv, err := inventory.Read(f)
	return inv, about(file, err)
}

// progress returns a function that shows how far the reading is, once it has
// taken a moment and only on a terminal. Done erases the line.
func progress(total int) func(done int) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func(int) {}
	}
	next, shown := time.Now().Add(300*time.Millisecond), false
	return func(done int) {
		if done == total && shown {
			fmt.Fprint(os.Stderr, "\r\x1b[K")
		} else if done < total && time.Now().After(next) {
			fmt.Fprintf(os.Stderr, "\rgresgen: read %d of %d inventories", done, total)
			next, shown = time.Now().Add(100*time.Millisecond), true
		}
	}
}
