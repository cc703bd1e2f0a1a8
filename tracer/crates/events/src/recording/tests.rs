use super::*;
use crate::{FileCall, Kind, PathQuality, Source};

const PER_FRAME: usize = 10;

fn events() -> Vec<Event> {
    let event = |id: u64| {
        let call = FileCall {
            path: format!("/path/{}", id % 3).into(),
            path_quality: if id.is_multiple_of(7) {
                PathQuality::Truncated
            } else {
                PathQuality::Whole
            },
            flags: 0x8_0000,
            result: 3 - id as i32,
            duration_ns: id as i64 * 1001,
        };
        let kind = match id % 4 {
            0 => Kind::HostnameRead { hostname: "node".into() },
            1 => Kind::Stat(call),
            _ => Kind::Open(call),
        };
        Event { id, ..Event::new(Source::Kernel, id as i64 * 1000 - 5000, kind).by(42) }
    };
    (1..=3 * PER_FRAME as u64).map(event).collect()
}

/// The file, and where each frame of events ends.
fn file() -> (Vec<u8>, Vec<usize>) {
    let header = Header { boot_id: "boot".into(), ..Header::default() };
    let mut writer = Writer::new(Vec::new(), &header, u64::MAX).unwrap();
    let mut ends = Vec::new();
    for chunk in events().chunks(PER_FRAME) {
        chunk.iter().for_each(|event| writer.push(event).unwrap());
        writer.flush().unwrap();
        ends.push(writer.written() as usize);
    }
    (writer.finish(&[]).unwrap(), ends)
}

#[test]
fn what_is_written_is_read() {
    let trace = read(&file().0[..]).unwrap();
    assert_eq!(trace.events, events());
    assert_eq!((&*trace.header.boot_id, trace.complete, trace.damaged_frames), ("boot", true, 0));
}

#[test]
fn a_file_cut_at_any_byte_keeps_its_whole_frames() {
    let (file, ends) = file();
    for cut in MAGIC.len() + 4..file.len() {
        let trace = read(&file[..cut]).unwrap();
        let frames = ends.iter().filter(|end| **end <= cut).count();
        assert_eq!(trace.events, events()[..frames * PER_FRAME], "cut at {cut}");
        assert_eq!((trace.complete, trace.damaged_frames), (false, 0), "cut at {cut}");
    }
}

#[test]
fn any_bad_byte_costs_one_frame_and_is_reported() {
    let (file, ends) = file();
    let survivors = [&events()[..PER_FRAME], &events()[2 * PER_FRAME..]].concat();
    for at in ends[0]..ends[1] {
        let (mut flipped, mut shortened) = (file.clone(), file.clone());
        flipped[at] ^= 0x55;
        shortened.remove(at);
        for damaged in [flipped, shortened] {
            let trace = read(&damaged[..]).unwrap();
            assert_eq!(trace.events, survivors, "byte {at}");
            assert_eq!((trace.complete, trace.damaged_frames), (true, 1), "byte {at}");
        }
    }
}

#[test]
fn zeros_are_damage_only_in_the_middle() {
    let (mut file, ends) = file();
    let mut cut = file[..ends[1]].to_vec();
    cut.extend([0; 4096]);
    assert_eq!(read(&cut[..]).unwrap().damaged_frames, 0);
    file[ends[0]..ends[1]].fill(0);
    assert_eq!(read(&file[..]).unwrap().damaged_frames, 1);
}

#[test]
fn a_frame_that_unpacks_to_a_huge_size_is_damage() {
    let (mut file, ends) = file();
    let bomb = zstd::bulk::compress(&vec![0; 4 * frame::MAX_BYTES], 1).unwrap();
    file.splice(ends[0]..ends[0], frame::encode(frame::EVENTS, &bomb));
    let trace = read(&file[..]).unwrap();
    assert_eq!((trace.events, trace.damaged_frames), (events(), 1));
}

#[test]
fn a_newer_version_is_refused_with_both_named() {
    let mut file = file().0;
    file[MAGIC.len()] = 9;
    let error = read(&file[..]).unwrap_err().to_string();
    assert!(error.contains("version 9") && error.contains("up to 2"), "{error}");
    let error =
        read(&br#"{"schema": 7, "events": [{"kind": "new"}]}"#[..]).unwrap_err().to_string();
    assert!(error.contains("version 7") && error.contains("up to 1"), "{error}");
}

#[test]
fn the_size_limit_holds_and_every_event_is_kept_or_counted() {
    let mut writer = Writer::new(Vec::new(), &Header::default(), 4096).unwrap();
    let many: Vec<Event> = events().into_iter().cycle().take(30_000).collect();
    many.iter().for_each(|event| writer.push(event).unwrap());
    let refused = writer.refused() as usize;
    let file = writer.finish(&[]).unwrap();
    let trace = read(&file[..]).unwrap();
    assert!(file.len() <= 4096 && trace.complete && !trace.events.is_empty());
    assert_eq!(trace.events.len() + refused, many.len());
}

#[test]
fn damage_is_placed_between_the_frames_around_it() {
    let (mut file, ends) = file();
    file[ends[0] + 30] ^= 0x55;
    let [before, after] = [PER_FRAME - 1, 3 * PER_FRAME - 1].map(|index| events()[index].at_ns);
    assert_eq!(read(&file[..]).unwrap().damage, [Span::new(before - 2 * crate::SECOND, after)]);
}

#[test]
fn what_a_later_version_adds_is_kept_and_passed_over() {
    let known = r#"{"id": 1, "at_ns": 1, "source": "log", "kind": "log", "topic": "started"}"#;
    let later = [
        known.replace(r#""kind": "log""#, r#""kind": "later""#),
        known.replace(r#""source": "log""#, r#""source": "later""#),
        known.replace("started", "later"),
        known.replace(r#""id": 1"#, r#""id": 1, "basis": "later""#),
    ];
    let json = |events: &str| format!(r#"{{"schema": 1, "complete": true, "events": [{events}]}}"#);
    let trace = read(json(&format!("{known},{}", later.join(","))).as_bytes()).unwrap();
    assert_eq!((trace.events.len(), trace.damaged_frames), (1, 0));
    let kept: Vec<_> =
        trace.newer.iter().map(|event| serde_json::to_value(event).unwrap()).collect();
    assert_eq!(kept, later.map(|text| text.parse::<serde_json::Value>().unwrap()));
    assert!(read(json(r#"{"no": "event"}"#).as_bytes()).is_err());
}
