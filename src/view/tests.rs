//! Keys and clicks on ratatui's test back end.

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::style::{Color, Modifier};

use super::{App, Colours};
use crate::cli::fold_view::Invocation;
use crate::io::{Input, Log};
use crate::native::{SourceSearch, SymbolSearch};
use crate::profile::{FrameDetail, SharedProfile, WeightSettings};
use crate::read::{Loader, ReportRequirements};
use crate::transform::{Merger, Naming, Selection, Steps};

const STACKS: &str = "main;parse;lex 40\nmain;parse 10\nmain;draw;lex 20\nmain;draw;fill 30\n";
const RECORDING: &str = "\
reader 1/1 10.0: 3000 cpu-clock:\n\t1 parse (/bin/app)\n\t2 main (/bin/app)\n\n\
writer 1/2 10.1: 1000 cpu-clock:\n\t3 flush (/lib/libdb.so)\n\t2 main (/bin/app)\n\n\
writer 1/2 10.5: 7 page-faults:\n\t4 grow (/lib/libdb.so)\n\t2 main (/bin/app)\n\n\
writer 1/2 10.79: 4000 cpu-clock:\n\t5 sync (/lib/libdb.so)\n\t2 main (/bin/app)\n\n";

/// These stacks have their lines in the source of the sample program.
const WITH_LINES: &str = "\
build (samples/indexer.cpp:67);checksum (samples/indexer.cpp:40) 30
build (samples/indexer.cpp:68);add (samples/indexer.cpp:46);memcmp 40
build (samples/indexer.cpp:68);copy (gone.h:3) 35
";

struct Viewer {
    app: App,
    profile: SharedProfile,
    terminal: Terminal<TestBackend>,
}

impl Viewer {
    fn new(input: &str) -> Viewer {
        Viewer::with(input, WeightSettings::default(), Colours::None)
    }

    fn with(input: &str, settings: WeightSettings, colours: Colours) -> Viewer {
        let profile = SharedProfile::new(settings);
        let requirements = ReportRequirements {
            frames: FrameDetail::Lines,
            labels: true,
            times: true,
            all_metrics: true,
            two_weights: settings.is_diff,
            ..ReportRequirements::default()
        };

        let mut loader =
            Loader::new(None, Naming::default(), Selection::default(), requirements, SymbolSearch::default(), 1);
        let input = &mut Input::decoding(std::io::Cursor::new(input.to_owned())).unwrap();
        loader.read_input(input, &mut Merger::new(Steps::default(), profile.writer()), &mut Log::default()).unwrap();
        let mut app = App::new(&mut profile.lock(), "demo".into(), colours).unwrap();
        app.is_reading = false;
        app.set_command_line(Box::new(Invocation::default()), SourceSearch::default());
        let mut viewer = Viewer { app, profile, terminal: Terminal::new(TestBackend::new(80, 24)).unwrap() };
        viewer.draw();
        viewer
    }

    fn draw(&mut self) {
        self.terminal.draw(|frame| self.app.draw(frame, &self.profile.lock()).unwrap()).unwrap();
    }

    /// `\t`, `\n` and `\x1b` are Tab, Enter and Esc.
    fn press(&mut self, keys: &str) -> &mut Viewer {
        for key in keys.chars() {
            let code = match key {
                '\t' => KeyCode::Tab,
                '\n' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                letter => KeyCode::Char(letter),
            };
            self.app.press(code.into(), &mut self.profile.lock()).unwrap();
            self.draw();
        }
        self
    }

    fn point(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Viewer {
        self.app
            .point(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }, &mut self.profile.lock())
            .unwrap();
        self.draw();
        self
    }

    /// Returns the lines that are not blank, without the blanks at their ends.
    fn lines(&self) -> Vec<String> {
        let buffer = self.terminal.backend().buffer();
        let line = |cells: &[ratatui::buffer::Cell]| {
            String::from_iter(cells.iter().map(|cell| cell.symbol())).trim_end().to_owned()
        };
        buffer.content.chunks(buffer.area.width.into()).map(line).filter(|line| !line.is_empty()).collect()
    }

    /// Returns the lines that are not blank, with each run of blanks as one.
    fn words(&self) -> Vec<String> {
        self.lines().iter().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
    }

    fn status(&self) -> String {
        self.words()[self.words().len() - 3..][..2].join(": ")
    }

    /// Returns the row of source that the cursor is on, with each run of blanks as one.
    fn cursor_row(&self) -> String {
        let buffer = self.terminal.backend().buffer();
        let mut rows = buffer.content.chunks(buffer.area.width.into()).skip(1);
        let row = rows.find(|cells| cells[30].modifier.contains(Modifier::REVERSED)).unwrap();
        Vec::from_iter(String::from_iter(row.iter().map(|cell| cell.symbol())).split_whitespace()).join(" ")
    }

    fn command(&self) -> String {
        self.app.command(&self.profile.lock())
    }
}

#[test]
fn the_first_screen_has_the_graph_the_status_and_the_keys() {
    let expected = [
        " Flame graph  Functions  Calls  Source                                 demo  100",
        "[all                                                                           ]",
        "[main                                                                          ]",
        "[draw                                  ][parse                                 ]",
        "[fill                  ][lex           ][lex                           ]",
        "all",
        "self 0 (0.0%)  total 100 (100.0%)",
        "Tab view  Enter zoom  Esc back  / search  w where  t time  ? keys  q quit",
    ];
    assert_eq!(Viewer::new(STACKS).lines(), expected);
}

#[test]
fn enter_zooms_and_esc_goes_back() {
    let mut viewer = Viewer::new(STACKS);
    let whole = viewer.words()[1..5].to_vec();
    assert_eq!(viewer.press("jjl\n").words()[1..5], ["[all ]", "[main ]", "[parse ]", "[lex ]"]);
    assert_eq!(viewer.status(), "parse: self 10 (10.0%) total 50 (50.0%)");
    assert_eq!(viewer.command(), "fold-filter --pattern '^main;parse(;.*)?$'");
    assert_eq!(viewer.press("\x1b").words()[1..5], whole);
}

#[test]
fn the_choice_follows_from_view_to_view() {
    let mut viewer = Viewer::new(STACKS);
    assert_eq!(viewer.press("jjjl").status(), "lex: self 20 (20.0%) total 20 (20.0%)");
    assert_eq!(viewer.press("\t").status(), "lex: self 60 (60.0%) total 60 (60.0%)");
    assert_eq!(viewer.words()[2..4], ["60 60.0% 60 60.0% ████▊ lex", "30 30.0% 30 30.0% ██▍ fill"]);
    let calls = ["20 20.0% █▋ called by draw", "40 40.0% ███▎ called by parse", "60 60.0% 60 60.0% ████▊ lex"];
    assert_eq!(viewer.press("\t").words()[2..5], calls);
    assert_eq!(viewer.press("k\n").words()[4], "40 40.0% ███▎ calls lex");
    assert_eq!(viewer.press("\t").status(), "parse: self 10 (10.0%) total 50 (50.0%)");
}

#[test]
fn recursion_counts_once_in_the_tables_and_in_a_search() {
    let mut viewer = Viewer::new("main;walk;walk;walk 3\nmain;rest 1\n");
    assert_eq!(viewer.press("\t").status(), "walk: self 3 (75.0%) total 3 (75.0%)");
    assert!(viewer.press("/a[li]\n").words().last().unwrap().starts_with("/a[li] 100.0% match"));
}

#[test]
fn r_turns_the_graph_bottom_up() {
    let expected = ["stacks bottom-up", "[all ]", "[lex ][fill ][parse ]", "[parse ][draw ][draw ][main ]"];
    assert_eq!(Viewer::new(STACKS).press("r").words()[1..5], expected);
}

#[test]
fn n_steps_through_the_matches_and_zooms_to_a_narrow_one() {
    let mut viewer = Viewer::new(&format!("{STACKS}main;rare;lexer 0.1\n"));
    assert!(viewer.press("/^LEX\n").words().last().unwrap().contains("0.0% match"));
    assert!(viewer.press("/^lex\n").words().last().unwrap().contains("60.0% match"));
    assert!(viewer.status().contains("total 40 "));
    assert!(viewer.press("n").status().contains("total 20 "));
    assert_eq!(viewer.press("n").words()[3..5], ["[rare ]", "[lexer ]"]);
    assert!(viewer.press("N").status().contains("total 20 "));
    assert!(viewer.press("/(").words().last().unwrap().contains("not a regular expression"));
}

#[test]
fn steps_reshape_the_graph_and_can_be_undone() {
    let mut viewer = Viewer::new(STACKS);
    let whole = viewer.words()[..5].to_vec();
    assert_eq!(viewer.press("jjjlf").words()[4..6], ["[parse ][draw ]", "[lex ][lex ]"]);
    assert_eq!(viewer.press("kx").words()[1..5], ["focus lex hide draw", "[all ]", "[main ]", "[parse ][lex ]"]);
    assert_eq!(viewer.press("ji").command(), "fold-filter --focus '^lex$' --hide '^draw$' --ignore '^parse$'");
    assert!(viewer.words()[0].ends_with("20, 20.0% of all"));
    assert_eq!(viewer.press("uuu").words()[..5], whole);
    assert_eq!(Viewer::new("a 1\na;b 1\n").press("jx").words()[3], "[[hidden] ][b ]");
}

#[test]
fn metrics_labels_and_times_are_picked_without_reading_again() {
    let mut viewer = Viewer::new(RECORDING);
    assert_eq!(viewer.press("jjj").status(), "sync: self 4.0 us (50.0%) total 4.0 us (50.0%) libdb.so");
    assert!(viewer.press("wwri\n").words()[0].ends_with("5.0 us of cpu-clock, 62.5% of all"));
    assert_eq!(viewer.press("tl\n").words()[6], "[flush ]");
    assert_eq!(viewer.command(), "fold-filter --where tid=2 --since 20ms --until 120ms");
    assert_eq!(viewer.press("tampage\n").words()[6], "[grow ]");
    assert_eq!(viewer.command(), "fold-filter --metric page-faults --where tid=2");
}

#[test]
fn the_source_opens_on_the_hottest_line_that_can_be_shown() {
    let mut viewer = Viewer::new(WITH_LINES);
    assert!(viewer.words().last().unwrap().starts_with("Tab view 4 source"));
    assert!(viewer.press("4").cursor_row().starts_with("30 30 100.0% ▶ 40 for (char letter : text)"));
    assert!(viewer.status().ends_with("hottest indexer.cpp:40"));
    assert_eq!(viewer.command(), "fold-top --list '^checksum$'");
    assert!(Viewer::new(STACKS).press("4").words()[1].starts_with("No frame has a source line"));
}

#[test]
fn enter_follows_a_line_s_call_and_esc_comes_back() {
    let mut viewer = Viewer::new(WITH_LINES);
    assert!(viewer.press("j4").cursor_row().starts_with("0 75 71.4% ▶ 68 add_document("));
    assert!(viewer.press("\n").cursor_row().contains("▶ 46"));
    assert!(viewer.press("\n").words()[1].starts_with("No source lines are known"));
    assert!(viewer.press("\x1b\x1bl\n").words()[1].ends_with("not found: gone.h"));
    assert!(viewer.press("\x1bn\n\x1b").cursor_row().starts_with("0 30 28.6% 67"));
    assert_eq!(viewer.press("\x1b").words()[1], "[all ]");
}

#[test]
fn the_source_follows_the_steps() {
    let mut viewer = Viewer::new(WITH_LINES);
    assert!(viewer.press("/add\ni/copy\ni/build\n4").cursor_row().starts_with("0 30 100.0% ▶ 67"));
    assert!(viewer.press("u").cursor_row().starts_with("0 35 53.8% ▶ 68"));
}

#[test]
fn a_search_narrows_the_table_until_esc() {
    let mut viewer = Viewer::new(STACKS);
    assert_eq!(viewer.press("2/a\n").words()[2..5].iter().filter(|row| row.ends_with("lex")).count(), 0);
    assert!(viewer.status().starts_with("parse"));
    assert_eq!(viewer.command(), "fold-top --peek '(?i)a'");
    assert!(viewer.press("\x1b").words()[2].ends_with("lex"));
}

#[test]
fn the_table_is_by_function_file_or_module() {
    let mut viewer = Viewer::new(WITH_LINES);
    assert_eq!(viewer.press("b").words()[4], "30 28.6% 105 100.0% ██▎ samples/indexer.cpp");
    assert_eq!(viewer.command(), "fold-top --by file");
    assert!(viewer.press("j\n").words()[2].ends_with("copy (gone.h:3)"));
    assert!(viewer.press("\x1b").status().starts_with("gone.h"));
    assert_eq!(Viewer::new(RECORDING).press("b").words()[3], "5.0 us 62.5% 5.0 us 62.5% █████ libdb.so");
}

#[test]
fn the_picker_has_each_thread_once() {
    let lines = Viewer::new(RECORDING).press("w").words();
    let threads = Vec::from_iter(lines.iter().filter(|line| line.contains("reader") || line.contains("writer")));
    let threads = Vec::from_iter(threads.iter().filter(|line| line.contains('│')));
    assert_eq!(threads.len(), 2);
    assert!(threads[0].contains("62.5% █████ writer (2)") && threads[1].contains("37.5% ███ reader (1)"));
}

#[test]
fn after_a_zoom_two_callers_stay_and_tab_goes_to_what_is_hot() {
    let mut viewer = Viewer::new("a;b;c;d;e;slow 30\na;b;c;d;e;quick 10\na;other 35\n");
    assert_eq!(viewer.press("jjjjj\n").words()[1..4], ["[c ↑ 3 more", "[d ]", "[e ]"]);
    assert!(viewer.press("\t").status().starts_with("slow"));
}

#[test]
fn the_mouse_chooses_zooms_scrolls_and_picks_a_range() {
    let down = MouseEventKind::Down(MouseButton::Left);
    let up = MouseEventKind::Up(MouseButton::Left);
    let mut viewer = Viewer::new(STACKS);
    assert!(viewer.point(down, 50, 3).status().starts_with("parse"));
    assert_eq!(viewer.point(down, 50, 3).words()[3], "[parse ]");
    let mut viewer = Viewer::new(RECORDING);
    viewer.point(down, 4, 1).point(MouseEventKind::Drag(MouseButton::Left), 9, 1).point(up, 9, 1);
    assert_eq!(viewer.command(), "fold-filter --since 80ms --until 200ms");
    let mut viewer = Viewer::new(&(Vec::from_iter((0..50).map(|depth| format!("f{depth}"))).join(";") + " 1\n"));
    assert_eq!(viewer.point(MouseEventKind::ScrollDown, 0, 5).words()[1], "[f2 ]");
}

#[test]
fn a_diff_is_red_where_it_grew_and_blue_where_it_shrank() {
    let settings = WeightSettings { is_diff: true, ..WeightSettings::default() };
    let mut viewer = Viewer::with("main;grew 10 60\nmain;shrank 70 40\nmain;gone 5 0\n", settings, Colours::Sixteen);
    let buffer = viewer.terminal.backend().buffer();
    assert_eq!([buffer[(5, 3)].bg, buffer[(70, 3)].bg], [Color::LightRed, Color::LightBlue]);
    assert_eq!(
        viewer.press("\t").words()[2..5],
        ["60 +50 60 +50 ████ grew", "40 -30 40 -30 ██▍ shrank", "0 -5 0 -5 ▍ gone"]
    );
}

#[test]
fn with_no_colour_the_cursor_still_shows() {
    let mut viewer = Viewer::new(STACKS);
    let buffer = viewer.press("j").terminal.backend().buffer();
    assert!(buffer.content.iter().all(|cell| cell.fg == Color::Reset && cell.bg == Color::Reset));
    assert!(buffer[(5, 2)].modifier.contains(Modifier::REVERSED));
}

#[test]
fn any_keys_at_any_size_leave_no_control_code_on_the_screen() {
    let hostile = "main;\x1b[2Jwipe;読み込み\u{202e} 5\nmain;読み込みと書き込み 3\n";
    let keys = Vec::from_iter("\t\t\n\n\x1bhjjkllgGrs/nNmwtafxiue?12344bc ".chars());
    let mut random = fastrand::Rng::with_seed(1);
    for input in [hostile, RECORDING, WITH_LINES] {
        let mut viewer = Viewer::with(input, WeightSettings::default(), Colours::Indexed);
        for _ in 0..3000 {
            match random.u8(..12) {
                0 => viewer.terminal.backend_mut().resize(random.u16(1..130), random.u16(1..40)),
                1 => _ = viewer.point(MouseEventKind::Down(MouseButton::Left), random.u16(..130), random.u16(..9)),
                2 => _ = viewer.point(MouseEventKind::ScrollDown, 0, 0),
                _ => _ = viewer.press(&keys[random.usize(..keys.len())].to_string()),
            }
            let shown = viewer.lines().concat() + &viewer.command();
            assert!(!shown.contains(|character: char| character.is_control() || character == '\u{202e}'));
        }
    }
}
