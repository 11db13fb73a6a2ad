package output

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Runs that take turns hold the lock for moments, so a longer wait means another program.
const (
	sayWaitingAfter = time.Second
	giveUpAfter     = 15 * time.Second
)

// Lock makes runs that write in one directory take turns.
type Lock struct{ dir *os.File }

// LockDir locks a directory. If that takes a while it calls waiting once, and in the end it gives up.
func LockDir(path string, waiting func(dir string)) (*Lock, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	saidWaiting := false
	// Any other error is from a network file system that locks no directories.
	// Each write is atomic there all the same.
	for errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		waited := time.Since(start)
		if waited >= giveUpAfter {
			dir.Close()
			return nil, fmt.Errorf("another program has kept the directory %s locked for %s; `lslocks` shows which",
				path, giveUpAfter)
		}
		if waited >= sayWaitingAfter && !saidWaiting {
			waiting(path)
			saidWaiting = true
		}
		time.Sleep(10 * time.Millisecond)
	}
	return &Lock{dir: dir}, nil
}

// Release lets other runs go on.
func (l *Lock) Release() { _ = l.dir.Close() }
