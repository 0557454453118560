//go:build unix

package cmd

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save pictures of the console in this `folder`")

// mouseTries is how often an element may move from under the mouse.
const mouseTries = 20

// oneBrowser keeps browsers from starving each other on a small machine.
var oneBrowser sync.Mutex

// tab is a page in a headless Chromium. An exception or a breach of its policy fails the test.
type tab struct {
	*site
	ctx context.Context
}

func newTab(t *testing.T) (*site, *tab) {
	chromium := program(t, "chromium")
	s := newSite(t)
	oneBrowser.Lock()
	t.Cleanup(oneBrowser.Unlock)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.WindowSize(1400, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(2*patience))
	ctx, quit := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ = chromedp.NewContext(ctx)
	b := &tab{site: s, ctx: ctx}

	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				t.Errorf("the page reported: %v", m)
			}
		}
	})
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // quit kills what does not end in order
		quit()
		listening.Wait()
	})
	b.do(chromedp.EmulateViewport(1400, 900))
	return s, b
}

var consoleURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+/#key=\w+`)

// consoleURL waits for a process to print that.
func (p *process) consoleURL() string {
	p.Helper()
	p.stdout.await(consoleURL.String())
	return consoleURL.FindString(p.stdout.String())
}

func (s *site) console(args ...string) string {
	s.Helper()
	return s.launch(s.command(append([]string{"console", "--addr=0"}, args...)...)).consoleURL()
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*patience)
	defer cancel()
	b.must(chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *tab, expression string) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	b.must(err)
	return result
}

// awaitValue returns an expression's value once that is truthy, and looks at each frame that the page draws.
func awaitValue[T any](b *tab, expression string) T {
	b.Helper()
	found := evaluate[[]T](b, fmt.Sprintf(`(async () => {
		for (const end = performance.now() + %d; ; await new Promise(requestAnimationFrame)) {
			const value = (%s);
			if (value || performance.now() > end) return value ? [value] : [];
		}
	})()`, patience.Milliseconds(), expression))
	if len(found) == 0 {
		b.Fatalf("never true: %s\nthe page says:\n%.3000s", expression, b.text("body"))
	}
	return found[0]
}

func (b *tab) await(condition string) {
	b.Helper()
	awaitValue[bool](b, "Boolean("+condition+")")
}

// find is an expression for the first element in view that a selector matches, and that has some text.
func find(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.checkVisibility() && e.innerText.includes(%q))`, selector, text)
}

func (b *tab) see(selector, text string) {
	b.Helper()
	b.await(find(selector, text))
}

// text joins that of the elements that a selector matches.
func (b *tab) text(selector string) string {
	b.Helper()
	return evaluate[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => e.innerText).join(" ")`, selector))
}

func (b *tab) expectText(selector, want string) {
	b.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => e.innerText).join(" ") === %q`, selector, want))
}

// point moves the mouse onto an element, and follows that if the page moves it meanwhile.
func (b *tab) point(selector, text string) (x, y float64) {
	b.Helper()
	for range mouseTries {
		at := awaitValue[[]float64](b, `((found) => {
			found?.scrollIntoView({block: "nearest"});
			const box = found?.getBoundingClientRect();
			window.aim = found;
			return box && [box.left + box.width / 2, box.top + box.height / 2];
		})(`+find(selector, text)+`)`)
		b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1]))
		if evaluate[bool](b, fmt.Sprintf(`aim.contains(document.elementFromPoint(%v, %v))`, at[0], at[1])) {
			return at[0], at[1]
		}
	}
	b.Fatalf("the mouse cannot reach %s with %q", selector, text)
	return 0, 0
}

// guardClick keeps the next click from every element but the one that was pointed at, and notes whether that got it.
const guardClick = `{
	window.hit = false;
	window.guard = new AbortController();
	for (const type of ["pointerdown", "mousedown", "click"]) {
		addEventListener(type, (event) => {
			if (!aim.contains(event.target)) {
				event.preventDefault();
				event.stopPropagation();
			} else if (type === "click") {
				hit = true;
				guard.abort();
			}
		}, {capture: true, signal: guard.signal});
	}
}`

// click presses an element, and does so again if new data has moved that from under the mouse.
func (b *tab) click(selector, text string) {
	b.Helper()
	for range mouseTries {
		x, y := b.point(selector, text)
		b.do(chromedp.Evaluate[chromedp.Void](guardClick), chromedp.MouseClickXY(x, y))
		if evaluate[bool](b, `guard.abort(), hit`) {
			return
		}
	}
	b.Fatalf("no click reached %s with %q", selector, text)
}

// download clicks a button, and returns the file that it saves.
func (b *tab) download(label string) string {
	b.Helper()
	dir := b.TempDir()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allowAndName", DownloadPath: dir, EventsEnabled: new(true)})
	b.must(err)
	ctx, cancel := context.WithTimeout(b.ctx, 2*patience)
	defer cancel()
	progress := chromedp.BrowserEvents(ctx, browser.DownloadProgress)
	b.click("button", label)
	for event, err := range progress {
		if err != nil {
			break
		}
		if event.State == "completed" {
			text, err := os.ReadFile(filepath.Join(dir, event.GUID))
			b.must(err)
			return string(text)
		}
	}
	b.Fatalf("nothing was saved; the page says:\n%.3000s", b.text("body"))
	return ""
}

// inspect checks that the screen fits a phone, and with -screenshots saves it at both widths and in both themes.
func (b *tab) inspect(name string) {
	b.Helper()
	for _, width := range []int64{1400, 375} {
		b.do(chromedp.EmulateViewport(width, 900))
		b.await(`document.documentElement.scrollWidth <= innerWidth && [...document.querySelectorAll("#screen, .scroller, .hex")].every((e) => e.scrollWidth <= e.clientWidth)`)
		for _, theme := range []string{"dark", "light"} {
			if *screenshots != "" {
				b.photograph(fmt.Sprintf("%s-%d-%s.png", name, width, theme), theme)
			}
		}
	}
	b.do(chromedp.EmulateViewport(1400, 900))
}

func (b *tab) photograph(name, theme string) {
	b.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
	b.must(err)
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	b.must(err)
	b.must(os.WriteFile(filepath.Join(*screenshots, name), picture, 0o600))
}

// visit opens a screen by its link.
func (b *tab) visit(screen string) {
	b.Helper()
	b.click("nav a", screen)
	b.await(fmt.Sprintf(`document.title.startsWith(%q)`, screen))
}

func (b *tab) lacks(texts ...string) {
	b.Helper()
	page := b.text("body")
	for _, text := range texts {
		if strings.Contains(page, text) {
			b.Errorf("%q is on the page:\n%s", text, page)
		}
	}
}
