package history

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// maxRead is far larger than any real commit, tag or tree.
const maxRead = 64 << 20

// A process is a git that is running.
type process struct {
	cmd  *exec.Cmd
	out  *bufio.Reader
	said bytes.Buffer
}

func (s *store) start(ctx context.Context, stdin io.Reader, args ...string) (*process, error) {
	p := &process{cmd: exec.CommandContext(ctx, "/usr/bin/git", args...)}
	p.cmd.Env = []string{"GIT_DIR=" + s.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "LC_ALL=C"}
	p.cmd.Stdin, p.cmd.Stderr = stdin, &p.said
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.out = bufio.NewReaderSize(out, 64<<10)
	return p, p.cmd.Start()
}

// wait also fails if git passed over a pack, whose objects nobody has then judged.
func (p *process) wait() error {
	_, _ = io.Copy(io.Discard, p.out) // Wait tells whether all went well
	err := p.cmd.Wait()
	if said := p.said.String(); err != nil || strings.Contains(said, ".pack") || strings.Contains(said, ".idx") {
		return errors.Join(err, fmt.Errorf("git %s: %s", p.cmd.Args[1], said))
	}
	return nil
}

// lines runs git, and visits the words of each line that it prints.
func (s *store) lines(ctx context.Context, stdin io.Reader, visit func(fields []string), args ...string) error {
	p, err := s.start(ctx, stdin, args...)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(p.out)
	for lines.Scan() {
		if fields := strings.Fields(lines.Text()); len(fields) > 0 {
			visit(fields)
		}
	}
	return errors.Join(lines.Err(), p.wait())
}

// A reader gives the contents of objects.
type reader struct {
	*process
	in      io.WriteCloser
	content []byte
}

func (s *store) reader(ctx context.Context) (*reader, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p, err := s.start(ctx, out, "cat-file", "--batch-command", "--buffer")
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return &reader{process: p, in: in}, nil
}

// read visits objects that git has listed, in order. Content is good until visit returns.
func (r *reader) read(ids []string, visit func(i int, content []byte)) error {
	if len(ids) == 0 {
		return nil
	}
	// Git answers nothing before the last line, so neither side can block the other.
	var request []byte
	for _, id := range ids {
		request = append(hex.AppendEncode(append(request, "contents "...), []byte(id)), '\n')
	}
	if _, err := r.in.Write(append(request, "flush\n"...)); err != nil {
		return err
	}
	for i := range ids {
		line, err := r.out.ReadString('\n')
		size, bad := strconv.Atoi(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]))
		if err != nil || bad != nil || size > maxRead {
			return fmt.Errorf("an object cannot be read: %q", line)
		}
		r.content = slices.Grow(r.content[:0], size+1)[:size+1]
		if _, err := io.ReadFull(r.out, r.content); err != nil {
			return err
		}
		visit(i, r.content[:size])
	}
	return nil
}

func (r *reader) close() error { return errors.Join(r.in.Close(), r.wait()) }
