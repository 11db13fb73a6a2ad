package policy_test

import (
	"strings"
	"testing"

	"gresgen/generator"
	"gresgen/internal/policy"
	"gresgen/internal/testkit/expect"
)

// wantError checks that err starts with origin, has it only once, and has the words.
func wantError(t *testing.T, err error, origin, words string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %q and %q", origin, words)
		return
	}
	rest, startsWithOrigin := strings.CutPrefix(err.Error(), origin)
	if !startsWithOrigin || strings.Contains(rest, origin) || !strings.Contains(rest, words) {
		t.Errorf("got %q, want %q and then %q", err, origin, words)
	}
}

// parseFlag reads a flag that is written as "name=value".
func parseFlag(t *testing.T, flag string) (policy.Change, error) {
	t.Helper()
	name, value, _ := strings.Cut(flag, "=")
	option, found := policy.Find(name)
	if !found {
		t.Fatalf("there is no option %s", name)
	}
	return option.Flag(value)
}

// resolve returns a host's settings under the file site.yaml and the flags.
func resolve(t *testing.T, yaml, host string, flags ...string) (generator.Policy, error) {
	t.Helper()
	file, err := policy.Parse("site.yaml", []byte(yaml))
	expect.NoError(t, err)
	var changes []policy.Change
	for _, flag := range flags {
		change, err := parseFlag(t, flag)
		expect.NoError(t, err)
		changes = append(changes, change)
	}
	asked, err := file.Resolve(changes, host)
	return asked.Policy(), err
}

// settings is resolve for the host gpu1, where it must succeed.
func settings(t *testing.T, yaml string, flags ...string) generator.Policy {
	t.Helper()
	s, err := resolve(t, yaml, "gpu1", flags...)
	expect.NoError(t, err)
	return s
}

func TestAFlagAndItsKeySetTheSameFieldAndNoOther(t *testing.T) {
	for flag, want := range map[string]generator.Policy{
		"expect=1":                 {Expect: 1},
		"expect=256":               {Expect: 256},
		"skip-unavailable=true":    {SkipUnavailable: true},
		"allow-empty=true":         {AllowEmpty: true},
		"fence=Hidden":             {Fence: "Hidden"},
		"fence=off":                {Fence: "off"},
		"type-style=SHORT":         {TypeStyle: "short"},
		"type-order=a100, t4":      {TypeOrder: []string{"a100", "t4"}},
		"gpu-flags=nvidia_gpu_env": {GPUFlags: []string{"nvidia_gpu_env"}},
		"socket-model=NUMA":        {SocketModel: "numa"},
		"no-cores=true":            {NoCores: true},
		"all-cores=true":           {AllCores: true},
		"no-links=true":            {NoLinks: true},
		"mps-sharing=all":          {MPSSharing: "all"},
		"untyped-shares=true":      {UntypedShares: true},
		"node-name=gpu[01-16]":     {NodeName: "gpu[01-16]"},
		"slurm-version=24.11":      {SlurmVersion: 2411},
	} {
		line := strings.Replace(flag, "=", ": ", 1)
		expect.Equal(t, "--"+flag, settings(t, "", flag), want)
		expect.Equal(t, line, settings(t, line), want)
	}
}

func TestASwitchAcceptsTheUsualWordsInAnyCase(t *testing.T) {
	for _, on := range []string{"true", "Yes", "ON"} {
		expect.Equal(t, on, settings(t, "no-links: false", "no-links="+on).NoLinks, true)
	}
	for _, off := range []string{"False", "no", "OFF"} {
		expect.Equal(t, off, settings(t, "no-links: true", "no-links="+off).NoLinks, false)
	}
}

func TestEachRuleRemembersTheFlagThatGaveIt(t *testing.T) {
	s := settings(t, "", "exclude=display,name:T4", "include=all", "type=name:Tesla T4=t4", "attr=vram=memory")
	expect.Equal(t, "--exclude", s.Exclude[1].Origin, "--exclude display,name:T4 (name:T4)")
	expect.Equal(t, "--include", s.Include[0].Origin, "--include all")
	expect.Equal(t, "--type", s.Types[0].Origin, `--type "name:Tesla T4=t4"`)
	expect.Equal(t, "--attr", s.Attrs[0].Origin, "--attr vram=memory")
	expect.Equal(t, "--mps", settings(t, "", "mps=100").MPS[0].Origin, "--mps 100")
	expect.Equal(t, "--shards", settings(t, "", "shards=4G").Shards[0].Origin, "--shards 4G")
}

func TestABadValueIsRefusedWithItsFlag(t *testing.T) {
	for flag, want := range map[string]struct{ origin, words string }{
		"expect=0":        {origin: "--expect 0: ", words: "1 to 256"},
		"expect=257":      {origin: "--expect 257: ", words: "1 to 256"},
		"expect=8\n":      {origin: `--expect "8\n": `, words: "1 to 256"},
		"no-links=maybe":  {origin: "--no-links maybe: ", words: "true or false"},
		"fence=":          {origin: `--fence "": `, words: "empty"},
		"type-style=long": {origin: "--type-style long: ", words: "short"},
		"exclude=all,foo": {origin: "--exclude all,foo: ", words: "foo"},
		"attr=gpu=1":      {origin: "--attr gpu=1: ", words: "gpu"},
	} {
		_, err := parseFlag(t, flag)
		wantError(t, err, want.origin, want.words)
	}
}
