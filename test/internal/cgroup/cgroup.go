// Package cgroup gives a test node control groups of its own, under cgroup v1 or v2.
package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Root is where the hierarchies are mounted.
const Root = "/sys/fs/cgroup"

// A Hierarchy is one mounted cgroup file system.
type Hierarchy struct {
	Mountpoint, FSType, Options string
}

// Unified reports whether the machine has cgroup v2 alone.
func Unified() bool {
	var stat unix.Statfs_t
	return unix.Statfs(Root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// Hierarchies lists the hierarchies under [Root].
func Hierarchies() ([]Hierarchy, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(Root))
	var hierarchies []Hierarchy
	for _, mount := range mounts {
		if mount.FSType != "cgroup" && mount.FSType != "cgroup2" {
			continue
		}
		// Only the machine's first cgroup namespace may name a release agent.
		options := slices.DeleteFunc(strings.Split(mount.VFSOptions, ","), func(option string) bool {
			return strings.HasPrefix(option, "release_agent=")
		})
		hierarchies = append(hierarchies, Hierarchy{mount.Mountpoint, mount.FSType, strings.Join(options, ",")})
	}
	return hierarchies, err
}

// A Group is a directory in each hierarchy.
type Group []string

// Create makes a group below the caller's own, so that the caller's limits apply to
// it. Under v2 it goes below the root, because a group with processes cannot delegate
// controllers. After an error, it returns the directories that it has made so far.
func Create(name string) (Group, error) {
	hierarchies, err := Hierarchies()
	if err != nil {
		return nil, err
	}
	var group Group
	for _, h := range hierarchies {
		parent := h.Mountpoint
		if !Unified() {
			if parent, err = h.ownDir(); err != nil {
				return group, err
			}
		}
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return group, err
		}
		group = append(group, dir)
		if h.hasController("cpuset") {
			if err := inherit(dir, "cpuset.cpus", "cpuset.mems"); err != nil {
				return group, err
			}
		}
	}
	return group, nil
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, dir := range g {
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0); err != nil {
			return err
		}
	}
	return nil
}

// Delegate lets the group's children use its controllers, and returns the
// group for its processes. Under v2 that is a new child, and Delegate moves
// pid there. It must be the group's only process.
func (g Group) Delegate(pid int) (Group, error) {
	if !Unified() {
		return g, nil
	}
	leaf := Group{filepath.Join(g[0], "system")}
	if err := os.Mkdir(leaf[0], 0o755); err != nil {
		return nil, err
	}
	if err := leaf.Add(pid); err != nil {
		return nil, err
	}
	controllers, err := os.ReadFile(filepath.Join(g[0], "cgroup.controllers"))
	if err != nil {
		return nil, err
	}
	enable := "+" + strings.Join(strings.Fields(string(controllers)), " +")
	return leaf, os.WriteFile(filepath.Join(g[0], "cgroup.subtree_control"), []byte(enable), 0)
}

// Remove removes the group and its children, which must have no processes.
func (g Group) Remove() error {
	var err error
	for _, dir := range g {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}

func (h Hierarchy) hasController(name string) bool {
	return slices.Contains(strings.Split(h.Options, ","), name)
}

// ownDir returns the caller's group in the hierarchy.
func (h Hierarchy) ownDir() (string, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3) // number, controllers, path
		controller, _, _ := strings.Cut(fields[1], ",")
		if controller == "" && h.FSType == "cgroup2" || h.hasController(controller) {
			return filepath.Join(h.Mountpoint, fields[2]), nil
		}
	}
	return "", errors.New("this process has no cgroup in " + h.Mountpoint)
}

// inherit copies settings from dir's parent. No process can join a v1 cpuset without them.
func inherit(dir string, files ...string) error {
	for _, file := range files {
		value, err := os.ReadFile(filepath.Join(dir, "..", file))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, file), value, 0); err != nil {
			return err
		}
	}
	return nil
}
