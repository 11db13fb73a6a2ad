package verify

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

//go:embed look.sh
var lookScript string

// observed is what one job saw.
type observed struct {
	// isOpen has every GPU and cap file of the node, and says whether the job can open it.
	isOpen map[string]bool
	cuda   string
	// numbers are Slurm's own for the job's GPUs.
	numbers []int

	// Only a node's first job looks at the rest.

	// links gives where a path leads, or "" if it leads nowhere.
	links map[string]string
	// copies are keyed by the controller's path for the file.
	copies       map[string]fileCopy
	isConfigless bool
	// prologRunsGresgen says that the site's TaskProlog mentions it.
	prologRunsGresgen bool
}

// fileCopy is a node's copy of one of Slurm's files.
type fileCopy struct {
	state    copyState
	modified time.Time
	// text is set if the copy differs.
	text string
}

type copyState string

const (
	copyDiffers copyState = "differs"
	copyMissing copyState = "missing"
)

func (c fileCopy) isOther() bool { return c.state == copyDiffers || c.state == copyMissing }

// questions returns the arguments with which look.sh looks at the node's files.
func questions(site *slurm.Site, node, directory string) []string {
	args := []string{"directory", directory}
	for i, file := range comparedFiles(site) {
		relative, err := filepath.Rel(filepath.Dir(site.Conf.Path), file)
		switch {
		case file == site.Gres.Path:
			relative = "gres.conf"
		case err != nil || !filepath.IsLocal(relative):
			relative = file
		}
		checksum := fmt.Sprintf("%x", sha256.Sum256([]byte(site.Files[file])))
		args = append(args, "file", strconv.Itoa(i), checksum, relative)
	}
	for _, line := range site.Gres.For(node) {
		for _, file := range line.Files {
			if devfile.SpellingOf(file) == devfile.Other && !devfile.IsOtherVendors(file) {
				args = append(args, "follow", file)
			}
		}
	}
	if prolog := site.Conf.Get("TaskProlog").Value; prolog != "" {
		args = append(args, "prolog", prolog)
	}
	return args
}

// comparedFiles returns gres.conf with the files that it includes, and cgroup.conf.
func comparedFiles(site *slurm.Site) []string {
	return append(slices.Clone(site.Gres.Paths), site.Cgroup.Path)
}

// parseObserved reads look.sh's output, among which a site's prologs may have printed their own.
func parseObserved(output string, files []string) (seen observed, isWhole bool) {
	seen = observed{isOpen: map[string]bool{}, links: map[string]string{}, copies: map[string]fileCopy{}}
	encoded := map[string][]byte{}
	for line := range strings.Lines(output) {
		_, said, isOurs := strings.Cut(strings.TrimRight(line, "\r\n"), "gresgen-verify ")
		if !isOurs {
			continue
		}
		word, rest, _ := strings.Cut(said, " ")
		first, second, _ := strings.Cut(rest, " ")
		switch word {
		case "open", "shut":
			seen.isOpen[rest] = word == "open"
		case "cuda":
			seen.cuda = rest
		case "numbers":
			seen.numbers = numbersIn(rest)
		case "link":
			seen.links[path.Clean(second)] = strings.TrimPrefix(first, "none")
		case "file":
			state, seconds, _ := strings.Cut(second, " ")
			modified, _ := strconv.ParseInt(seconds, 10, 64)
			seen.copies[fileAt(files, first)] = fileCopy{state: copyState(state), modified: time.Unix(modified, 0)}
		case "text":
			encoded[fileAt(files, first)] = append(encoded[fileAt(files, first)], second...)
		case "configless":
			seen.isConfigless = true
		case "prolog":
			seen.prologRunsGresgen = true
		case "end":
			isWhole = true
		}
	}
	for file, code := range encoded {
		decoded, _ := base64.StdEncoding.AppendDecode(nil, code)
		found := seen.copies[file]
		found.text = string(decoded)
		seen.copies[file] = found
	}
	return seen, isWhole
}

func fileAt(files []string, index string) string {
	if i, err := strconv.Atoi(index); err == nil && 0 <= i && i < len(files) {
		return files[i]
	}
	return ""
}

// numbersIn returns a list's numbers in ascending order.
func numbersIn(list string) (numbers []int) {
	for _, item := range slurm.Items(list) {
		if number, err := strconv.Atoi(item); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// lookup follows a path as the job found it. What the job did not look at is taken to exist.
func (seen observed) lookup(file string) (target string, exists bool) {
	clean := path.Clean(file)
	if target, isKnown := seen.links[clean]; isKnown {
		return cmp.Or(target, clean), target != ""
	}
	_, isThere := seen.isOpen[clean]
	return clean, isThere || !devfile.IsNVIDIA(clean)
}

// opens returns those of some files that the job can open, sorted.
func (seen observed) opens(files []string) []string {
	return hostlist.Sorted(slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !seen.isOpen[file] }))
}
