package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// SlurmdOptions is the command line with which slurmd is started.
type SlurmdOptions []string

// ParseSlurmdOptions splits the value of SLURMD_OPTIONS into words, as systemd does.
func ParseSlurmdOptions(line string) SlurmdOptions {
	words := regexp.MustCompile(`(?:[^\s"']|"[^"]*"|'[^']*')+`).FindAllString(line, -1)
	unquote := strings.NewReplacer(`"`, "", "'", "")
	for i, word := range words {
		words[i] = unquote.Replace(word)
	}
	return words
}

// value returns the last value that is given for an option, or "".
func (o SlurmdOptions) value(option string) (last string) {
	joined := option
	if strings.HasPrefix(option, "--") {
		joined += "="
	}
	for i, word := range o {
		if word == option && i+1 < len(o) {
			last = o[i+1]
		} else if value, found := strings.CutPrefix(word, joined); found {
			last = value
		}
	}
	return last
}

// NodeName returns the name that slurmd is told to use, or "".
func (o SlurmdOptions) NodeName() string { return o.value("-N") }

// SlurmConf returns the file that slurmd is told to read, or "".
func (o SlurmdOptions) SlurmConf() string { return o.value("-f") }

// Describe adds what slurmd's options say about its node: its parameters, and the Gres= of a dynamic one.
func (o SlurmdOptions) Describe(target *slurm.Target) {
	target.Parameters = o.value("--parameters")
	for _, span := range slurm.Spans(o.value("--conf")) {
		if span.Is("Gres") {
			target.DynamicGres = span.Value
		}
	}
}

// IsConfigless reports whether slurmd gets its files from the controller. Without
// any slurm.conf, it looks for the controller in DNS.
func (s System) IsConfigless(o SlurmdOptions) bool {
	hasLocalFile := o.SlurmConf() != "" || os.Getenv("SLURM_CONF") != "" ||
		SlurmConfIn(s.paths(localConfDirs...)...) != ""
	return o.value("--conf-server") != "" || !hasLocalFile
}

// forFetching returns only the options that say where the files come from and go.
// Others have effects of their own: with -F, even `slurmd -G` registers the node.
func (o SlurmdOptions) forFetching() (options []string) {
	for _, option := range []string{"--conf-server", "--authinfo", "--ca-cert-file", "-N"} {
		if value := o.value(option); value != "" {
			options = append(options, option, value)
		}
	}
	return options
}

// FetchConfig has slurmd fetch the controller's files into its cache, and returns
// the path of slurm.conf there. `slurmd -G` does that first, and starts no daemon.
func (s System) FetchConfig(ctx context.Context, o SlurmdOptions) (string, error) {
	installed := s.installedSlurmds()
	if len(installed) == 0 {
		return "", errors.New("there is no slurmd to fetch Slurm's files from the controller")
	}
	cached := filepath.Join(s.Path(slurm.ConfiglessCache), "slurm.conf")
	before, _ := os.Stat(cached)
	cmd := exec.CommandContext(ctx, installed[0], append([]string{"-G"}, o.forFetching()...)...)
	cmd.WaitDelay = time.Second
	// It fails on the very faults that are to be found, so only the cache shows whether it worked.
	out, _ := cmd.CombinedOutput()
	after, err := os.Stat(cached)
	if err == nil && (before == nil || !after.ModTime().Equal(before.ModTime())) {
		return cached, nil
	}
	cause, _, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	if cause == "" && ctx.Err() != nil {
		cause = context.Cause(ctx).Error()
	}
	return "", fmt.Errorf("slurmd could not fetch Slurm's files from the controller: %s", text.Line(cause))
}

// ConfigAtStart returns the slurm.conf that slurmd will read when it starts, or "" for the usual one.
// On a configless node it has slurmd fetch the controller's files, and reports that it did.
func (s System) ConfigAtStart(ctx context.Context, slurmd SlurmdOptions) (path string, isFetched bool, err error) {
	if !s.IsConfigless(slurmd) {
		return slurmd.SlurmConf(), false, nil
	}
	path, err = s.FetchConfig(ctx, slurmd)
	return path, true, err
}
