package rollout_test

import (
	"os"
	"path/filepath"
	"testing"

	"gresgen/internal/rollout"
	"gresgen/internal/testkit/expect"
)

func TestAShutdownIsNoticedAlthoughItsSignalsEndTheQuestion(t *testing.T) {
	const systemctl = `#!/bin/sh
for signal in TERM HUP; do
	[ -e "$0.$signal" ] || { : >"$0.$signal"; kill -s $signal $$; }
done
echo `
	for answer, want := range map[string]bool{"stopping": true, "degraded": false} {
		dir := t.TempDir()
		expect.NoError(t, os.WriteFile(filepath.Join(dir, "systemctl"), []byte(systemctl+answer), 0o755))
		t.Setenv("PATH", dir)
		expect.Equal(t, "whether "+answer+" is a shutdown", rollout.Connect("", rollout.Settings{}).IsShuttingDown(), want)
	}
}
