package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// Settings are the variables of a script, which plan.Settings describes.
type Settings struct {
	// typed has each as it was given. The state keeps that, for a run without the script.
	typed map[string]string

	pdsh                        remote.Pdsh
	slurmdUnit, slurmctldUnit   string
	srunOptions                 []string
	testUser                    string
	testCredential              *syscall.Credential
	isSkipped                   map[string]bool
	otherHosts                  []string
	wait, betweenWaves, forRun  time.Duration
	maxNodes                    int
	maxFailures                 int
	afterWave                   string
	waitsForJobs, acceptsUnseen bool
}

// mostFailures is 5% of the nodes by default, and at least 1.
func (s Settings) mostFailures(nodes int) int {
	if s.typed["MAX_FAILURES"] != "" {
		return s.maxFailures
	}
	return max(nodes/20, 1)
}

// Environment looks a variable up, as os.LookupEnv does.
type Environment func(name string) (string, bool)

// admin returns who has started this run, behind any sudo.
func (env Environment) admin() string {
	for _, variable := range []string{"SUDO_USER", "USER"} {
		if name, _ := env(variable); name != "" {
			return name
		}
	}
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return "user " + strconv.Itoa(os.Getuid())
}

func (env Environment) stateDir() string {
	dir, _ := env("STATE_DIR")
	return cmp.Or(dir, plan.DefaultStateDir)
}

// readSettings takes each from the environment, or else from an earlier run.
func readSettings(env Environment, earlier map[string]string) (Settings, error) {
	r := settingsReader{typed: map[string]string{}}
	for _, setting := range plan.Settings {
		value, isSet := env(setting.Name)
		if !isSet {
			value = earlier[setting.Name]
		}
		r.typed[setting.Name] = cmp.Or(strings.TrimSpace(value), setting.Default)
	}
	s := Settings{
		typed:         r.typed,
		pdsh:          strings.Fields(r.typed["PDSH"]),
		slurmdUnit:    r.typed["SLURMD_UNIT"],
		slurmctldUnit: r.typed["SLURMCTLD_UNIT"],
		srunOptions:   strings.Fields(r.typed["SRUN_OPTIONS"]),
		isSkipped:     hostlist.Set(r.hosts("SKIP_NODES")),
		otherHosts:    r.hosts("OTHER_HOSTS"),
		wait:          r.seconds("WAIT_SECONDS"),
		betweenWaves:  r.seconds("WAVE_SECONDS"),
		forRun:        r.seconds("RUN_SECONDS"),
		maxNodes:      cmp.Or(r.number("MAX_NODES"), math.MaxInt),
		maxFailures:   r.number("MAX_FAILURES"),
		afterWave:     r.typed["AFTER_WAVE"],
		waitsForJobs:  r.isYes("WAIT_FOR_JOBS"),
		acceptsUnseen: r.isYes("ACCEPT"),
	}
	s.testUser, s.testCredential = r.user("TEST_USER")
	return s, errors.Join(r.problems...)
}

type settingsReader struct {
	typed    map[string]string
	problems []error
}

func (r *settingsReader) refuse(name, wanted string) {
	r.problems = append(r.problems, fmt.Errorf("%s is %s, but must be %s", name, text.Quote(r.typed[name]), wanted))
}

func (r *settingsReader) number(name string) int {
	number, err := strconv.ParseUint(cmp.Or(r.typed[name], "0"), 10, 31)
	if err != nil {
		r.refuse(name, "a whole number")
	}
	return int(number)
}

func (r *settingsReader) seconds(name string) time.Duration {
	return time.Duration(r.number(name)) * time.Second
}

func (r *settingsReader) isYes(name string) bool {
	value := strings.ToLower(r.typed[name])
	if value != "yes" && value != "no" {
		r.refuse(name, "yes or no")
	}
	return value == "yes"
}

// hosts accepts spaces between lists, as scontrol does.
func (r *settingsReader) hosts(name string) (hosts []string) {
	for list := range strings.FieldsSeq(r.typed[name]) {
		more, err := hostlist.Names(list)
		hosts = append(hosts, more...)
		r.problems = append(r.problems, errlist.Prefix(name, err))
	}
	return hosts
}

// user returns no credential for the user who runs gresgen.
func (r *settingsReader) user(name string) (string, *syscall.Credential) {
	if r.typed[name] == "" {
		// Slurm accepts a number in place of a name.
		return strconv.Itoa(os.Getuid()), nil
	}
	found, err := user.Lookup(r.typed[name])
	if err != nil {
		r.refuse(name, "a user of this host")
		return "", nil
	}
	uid, _ := strconv.ParseUint(found.Uid, 10, 32)
	gid, _ := strconv.ParseUint(found.Gid, 10, 32)
	if int(uid) == os.Getuid() {
		return found.Username, nil
	}
	return found.Username, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
