package rollout

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/text"
)

// store is the files of one roll-out: its state and its log.
type store struct {
	dir, id string
	saved   []byte
}

const storePrefix = "rollout-"

func (s *store) statePath() string { return filepath.Join(s.dir, storePrefix+s.id+".json") }
func (s *store) logPath() string   { return filepath.Join(s.dir, storePrefix+s.id+".log") }

func (s *store) orderPath() string { return filepath.Join(s.dir, storePrefix+s.id+".order") }

// storesIn returns those that have a state.
func storesIn(dir string) (stores []*store, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		name, isState := strings.CutSuffix(entry.Name(), ".json")
		if id, isOurs := strings.CutPrefix(name, storePrefix); isState && isOurs {
			stores = append(stores, &store{dir: dir, id: id})
		}
	}
	return stores, err
}

// load returns nil if the roll-out has no state yet.
func (s *store) load() (*state, error) {
	data, err := text.FromFile(s.statePath(), plan.MaxSize, text.ReadRaw)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	loaded := &state{}
	err = json.Unmarshal(data, loaded)
	if loaded.Version > stateVersion {
		const problem = "%s has version %d, and this gresgen reads only up to %d; upgrade gresgen"
		return nil, fmt.Errorf(problem, s.statePath(), loaded.Version, stateVersion)
	}
	if err != nil || !loaded.isWhole() {
		return nil, s.damaged()
	}
	if loaded.Version == 1 && loaded.upgrade(data) != nil {
		return nil, s.damaged()
	}
	s.saved = data
	return loaded, nil
}

func (s *store) damaged() error {
	return fmt.Errorf("%s is damaged; restore it, or delete it and run the script again, which then starts over", s.statePath())
}

func (s *store) save(current *state) error {
	current.Version = stateVersion
	data, err := json.Marshal(current)
	if err != nil || bytes.Equal(data, s.saved) {
		return err
	}
	if err := renameio.WriteFile(s.statePath(), data, 0o644, renameio.WithTempDir(s.dir)); err != nil {
		return fmt.Errorf("cannot write %s: %w", s.statePath(), text.Cause(err))
	}
	s.saved = data
	return nil
}

func (s *store) isRunning() (bool, error) {
	log, err := os.Open(s.logPath())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer log.Close()
	return errors.Is(syscall.Flock(int(log.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK), nil
}

// tryLock opens a file, and locks it until it is closed. It returns nil if another has the lock.
// Only its owner can open the file, so no other user can take the lock.
func tryLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, fmt.Errorf("cannot lock %s: %w", path, err)
}
