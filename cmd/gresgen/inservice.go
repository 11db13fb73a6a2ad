package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gresgen/internal/change/guard"
	"gresgen/internal/change/impact"
	"gresgen/internal/notice"
	"gresgen/internal/rollout"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// --in-service is for Ansible and Puppet. It lets only those changes of a node's own file pass that
// need nothing but a restart of its slurmd, so that the one procedure for all others is the roll-out.

const inServiceFlag = "in-service"

// serviceState is what matters of this node.
type serviceState struct {
	name string
	// isRegistered says that the controller may have learned the node's GPUs from its old file.
	isRegistered bool
	// whyBusy is empty if slurmd may restart now.
	whyBusy string
}

func askServiceState(cmd *cobra.Command, machine guard.Machine) (serviceState, error) {
	for _, program := range []string{"scontrol", "squeue"} {
		if _, err := exec.LookPath(program); err != nil {
			return serviceState{}, fmt.Errorf("--in-service cannot ask Slurm about this node; put %s on the PATH", program)
		}
	}
	state := serviceState{name: ownNodeName(cmd, machine)}
	client := control.Client{Timeout: time.Minute}
	node, nodeErr := client.Node(cmd.Context(), state.name)
	jobs, jobsErr := client.Allocations(cmd.Context())
	hasJobs := slices.ContainsFunc(jobs, func(job control.Allocation) bool { return slices.Contains(job.Nodes, state.name) })
	state.isRegistered = !node.StartedAt.IsZero()
	// The controller is new, does not know the node, or cannot be reached. Only the node's processes tell which.
	if nodeErr != nil || jobsErr != nil || node.Name == "" {
		state.isRegistered, hasJobs = systemOf(cmd).SlurmProcesses()
	}
	switch {
	case hasJobs:
		state.whyBusy = "has jobs"
	case strings.HasPrefix(node.Reason, rollout.ReasonPrefix):
		state.whyBusy = "has been taken by a roll-out"
	}
	return state, nil
}

// ownNodeName ignores a hostlist in --node-name, which says whom the lines are for, and not who this is.
func ownNodeName(cmd *cobra.Command, machine guard.Machine) string {
	if names, _ := hostlist.Expand(machine.NodeName); len(names) == 1 {
		return names[0]
	}
	path, _ := systemOf(cmd).FindSlurmConf()
	site, err := slurm.Load(slurm.Files{}, path, "", slurm.LastKnown())
	if err != nil {
		return machine.Inv.Host
	}
	return site.Conf.NodeOfHost(machine.Inv.Host, machine.Inv.Aliases...)
}

// sayDeferred ends the command with the status for a difference.
func (s serviceState) sayDeferred(cmd *cobra.Command, path string) error {
	say(cmd, notice.Note, s.name+" "+s.whyBusy+", so it is left for a later run")
	return cmp.Or(emit(cmd, []byte("deferred "+text.Line(path)+"\n")), errFound)
}

// refusal names the roll-out that makes the same change.
func (s serviceState) refusal(found *impact.Impact, c *generateCommand) error {
	changesPicture := false
	for _, restart := range found.Restarts {
		changesPicture = changesPicture || restart.ChangesPicture
	}
	if !s.isRegistered || !changesPicture {
		return nil
	}
	command := []string{"gresgen"}
	for _, arg := range os.Args[1:] {
		name, _, _ := strings.Cut(arg, "=")
		if !slices.Contains([]string{"--" + inServiceFlag, "--diff", "--force"}, name) {
			command = append(command, shellWord(arg))
		}
	}
	command = append(command, "--force")
	// The node line has to follow the same policy.
	sync := []string{"gresgen", "sync", "--nodes", shellWord(s.name), "--script", "rollout.sh"}
	for _, flag := range c.policy.source.Flags {
		sync = append(sync, shellWord("--"+flag.Name+"="+flag.Value))
	}
	sync = append(sync, "--run", text.ShellWord(strings.Join(command, " ")))
	if len(c.policy.source.Config) > 0 {
		fetch := []string{"pdsh", "-N", "-w", shellWord(c.machines[0].Inv.Host), "cat", shellWord(shellWord(c.policy.source.ConfigPath))}
		sync = slices.Concat(fetch, []string{">node.yaml", "&&"}, sync, []string{"--config", "node.yaml"})
	}
	return errors.New("the controller must restart for this change, so " + c.destination.path + " stays as it is; " +
		"for a shared file use fleet.yml, and for the node's own file run this on the controller: " + strings.Join(sync, " "))
}

// shellWord quotes only where it must, since these words are quoted once more.
func shellWord(word string) string {
	isPlain := func(r rune) bool {
		return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || strings.ContainsRune("-_=./", r)
	}
	if word != "" && strings.TrimFunc(word, isPlain) == "" {
		return word
	}
	return text.ShellWord(word)
}
