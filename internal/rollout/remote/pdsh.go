// Package remote runs a roll-out's tasks on other hosts, through pdsh.
package remote

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Task is something that a host can do. Each can safely be done twice.
type Task interface {
	// Script returns it as commands for sh.
	Script() string
}

// Answer is what became of a task on one host.
type Answer struct {
	// IsWhole is false if the host could not be reached, or if the connection broke. Output then says why.
	IsWhole bool
	Status  int
	Output  string
}

// Succeeded reports whether the task ran to its end, and did not fail.
func (a Answer) Succeeded() bool { return a.IsWhole && a.Status == 0 }

// Problem returns the last things that a host has said, as one line. systemctl gives the cause before its advice.
func (a Answer) Problem() string {
	const mostLines = 3
	lines := strings.FieldsFunc(a.Output, func(r rune) bool { return r == '\n' || r == '\r' })
	last := strings.Join(lines[max(len(lines)-mostLines, 0):], " ")
	return cmp.Or(text.Line(strings.Join(strings.Fields(last), " ")), "it gave no reason")
}

// Pdsh is a command line that takes -w HOSTS and a command, and prints each line after the name of its host.
type Pdsh []string

// Linux limits one argument to 128 KiB, and ssh passes a whole command as one.
const longestArgument = 60_000

const (
	beginMark = "gresgen-begin"
	endMark   = "gresgen-status "
)

// Run does a task on all hosts at once. Each of them has an answer.
func (p Pdsh) Run(ctx context.Context, hosts []string, task Task) map[string]Answer {
	script := "echo " + beginMark + "\n(\n" + task.Script() + "\n) </dev/null 2>&1\nprintf '\\n" + endMark + "%s\\n' $?\n"
	// pdsh and the host's login shell would both find something to expand in plain text.
	encoded := encode(script)
	const run = " | base64 -d | gunzip | sh"
	if len(encoded) <= longestArgument {
		return p.call(ctx, hosts, "echo "+encoded+run)
	}
	stem := "/run/gresgen-" + rand.Text() + "-"
	for i, part := range slices.Collect(slices.Chunk([]byte(encoded), longestArgument)) {
		// A host that misses a part cannot unpack the whole, and so gives no answer.
		p.call(ctx, hosts, fmt.Sprintf("echo %s >%s%05d", part, stem, i))
	}
	return p.call(ctx, hosts, "cat "+stem+"* | base64 -d | gunzip -t && cat "+stem+"*"+run+"; rm -f "+stem+"*")
}

func encode(script string) string {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_, _ = compressor.Write([]byte(script))
	_ = compressor.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func (p Pdsh) call(ctx context.Context, hosts []string, command string) map[string]Answer {
	stdout, stderr, err := p.execute(ctx, hosts, command)
	outputs, complaints := byHost(stdout), byHost(stderr)
	// What is not about one host may be the cause for all, such as a remote shell that does not work.
	general := strings.TrimSpace(stderr)
	if general == "" && err != nil {
		general = err.Error()
	}
	answers := make(map[string]Answer, len(hosts))
	for _, host := range hosts {
		_, output, _ := strings.Cut(outputs[host], beginMark+"\n")
		end := strings.LastIndex(output, endMark)
		if end < 0 {
			answers[host] = Answer{Output: cmp.Or(complaints[host], general)}
			continue
		}
		number, _, _ := strings.Cut(output[end+len(endMark):], "\n")
		status, err := strconv.Atoi(strings.TrimSpace(number))
		answers[host] = Answer{IsWhole: err == nil, Status: status, Output: output[:end]}
	}
	return answers
}

func (p Pdsh) execute(ctx context.Context, hosts []string, command string) (stdout, stderr string, err error) {
	list := hostlist.Compress(hosts)
	if len(list) > longestArgument {
		file, err := os.CreateTemp("", "gresgen-hosts-")
		if err != nil {
			return "", "", err
		}
		defer os.Remove(file.Name())
		_, err = file.WriteString(strings.Join(hosts, "\n") + "\n")
		if err := cmp.Or(err, file.Close()); err != nil {
			return "", "", err
		}
		list = "^" + file.Name()
	}
	// pdsh works on 32 hosts at a time, and gives each up by itself. This limit is for a pdsh that hangs.
	rounds := time.Duration(len(hosts)/32 + 1)
	ctx, cancel := context.WithTimeout(ctx, (rounds+1)*150*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, p[0], slices.Concat(p[1:], []string{"-w", list, command})...)
	// Without a terminal, Ctrl-C does not reach ssh, and ssh cannot wait for a password.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 3 * time.Second
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	return string(out), complaints.String(), err
}

func byHost(output string) map[string]string {
	lines := map[string][]string{}
	for line := range strings.Lines(output) {
		if host, rest, found := strings.Cut(line, ": "); found {
			lines[host] = append(lines[host], rest)
		}
	}
	joined := make(map[string]string, len(lines))
	for host, all := range lines {
		joined[host] = strings.Join(all, "")
	}
	return joined
}

// Typed returns the command line with which an admin does a short task by hand.
func Typed(hosts []string, task Task) string {
	script := strings.ReplaceAll(task.Script(), "%", "%%")
	return "pdsh -S -w " + text.ShellWord(hostlist.Compress(hosts)) + " " + text.ShellWord(script)
}
