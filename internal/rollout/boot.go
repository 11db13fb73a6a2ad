package rollout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/text"
)

// How a roll-out goes on after a reboot of the controller. While it runs, it has a script in
// a directory, and gresgen-rollout.service runs each script that it finds there at boot.

const (
	bootUnit = "gresgen-rollout.service"
	bootDir  = plan.DefaultStateDir + "/at-boot"
	// atBootVariable tells a run that no admin has started it. It then goes on exactly where the last one was.
	atBootVariable = "GRESGEN_AT_BOOT"
)

// bootScript has the variables by which this run finds its programs and reaches the nodes. The state has the settings.
func (e *engine) bootScript(env Environment) (string, error) {
	dir, err := filepath.Abs(e.store.dir)
	words := []string{"exec", "env", atBootVariable + "=yes", text.ShellWord("STATE_DIR=" + dir)}
	for _, name := range []string{"PATH", "HOME", "LD_LIBRARY_PATH", "PDSH_RCMD_TYPE", "PDSH_SSH_ARGS", "PDSH_SSH_ARGS_APPEND", "FANOUT"} {
		if value, _ := env(name); value != "" {
			words = append(words, text.ShellWord(name+"="+value))
		}
	}
	return strings.Join(append(words, "gresgen", "rollout", e.plan.ID), " ") + "\n", err
}

// goOnAtBoot stops nothing, since the roll-out is safe without it.
func (e *engine) goOnAtBoot(env Environment) {
	script, err := e.bootScript(env)
	if err == nil {
		err = e.cluster.RunAtBoot(e.plan.ID, script)
	}
	if err != nil {
		e.say("after a reboot of this host, you will have to run this again: " + err.Error())
	}
}

// waitForController is for a host that has just booted.
func (e *engine) waitForController() error {
	for e.interrupt.Err() == nil {
		problem := inTurn(e.loadSite, e.inspect)
		if problem == nil {
			return nil
		}
		if err := e.noteNoController(problem); err != nil {
			return err
		}
		e.cluster.Sleep(e.interrupt, 2*time.Second)
	}
	return errInterrupted
}

func (e *engine) isEndedByShutdown() bool {
	return e.interrupt.Err() != nil && e.cluster.IsShuttingDown()
}

// refuseWrongHost keeps a roll-out from taking a backup controller, or any other host, for the primary.
func (e *engine) refuseWrongHost() error {
	site, err := e.reviewedSite(false)
	// If the files cannot be read, the run still has to put its daemons in order.
	if e.loadSite() == nil {
		site = e.site
	} else if err != nil {
		return err
	}
	here, err := e.cluster.Hostname()
	if err != nil {
		return err
	}
	primaries := site.Conf.PrimaryHosts()
	shortName := func(name string) string { return strings.Split(name, ".")[0] }
	isHere := func(name string) bool { return name == "localhost" || shortName(name) == shortName(here) }
	if len(primaries) == 0 || slices.ContainsFunc(primaries, isHere) {
		return nil
	}
	return fmt.Errorf("this is %s, but a roll-out must run on the primary controller, %s", here, primaries[0])
}

func (realCluster) Hostname() (string, error) { return os.Hostname() }

func (realCluster) RunAtBoot(id, script string) error {
	path := filepath.Join(bootDir, id)
	if script == "" {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if out, err := exec.Command("systemctl", "enable", bootUnit).CombinedOutput(); err != nil {
		return systemctlError(out, err)
	}
	if err := os.MkdirAll(bootDir, 0o755); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, []byte(script), 0o600, renameio.WithTempDir(plan.DefaultStateDir)); err != nil {
		return err
	}
	// A power cut must find the unit enabled, and the script there.
	return exec.Command("sync", bootDir, plan.DefaultStateDir, "/etc/systemd/system/multi-user.target.wants").Run()
}

// IsShuttingDown asks until it has an answer. At a shutdown, systemd signals the processes of a login
// until it finds no new one, and that can include the one that asks.
func (realCluster) IsShuttingDown() bool {
	const mostQuestions = 10
	for range mostQuestions {
		// It fails in any state but "running".
		if out, _ := exec.Command("systemctl", "is-system-running").Output(); len(out) > 0 {
			return strings.TrimSpace(string(out)) == "stopping"
		}
		time.Sleep(100 * time.Millisecond)
	}
	return false
}

func systemctlError(output []byte, err error) error {
	return fmt.Errorf("systemctl: %w: %s", err, text.Line(strings.Join(strings.Fields(string(output)), " ")))
}
