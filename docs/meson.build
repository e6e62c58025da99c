install_subdir('.', strip_directory: true, exclude_files: 'meson.build', exclude_directories: 'man',
               install_dir: get_option('datadir') / 'doc/tasktrail')

# The page is filled in by running the program.
runs_plainly = meson.can_run_host_binaries() and get_option('b_sanitize') == 'none'
scdoc = find_program('scdoc', required: get_option('man').disable_auto_if(not runs_plainly))
if scdoc.found()
  man_source = custom_target('man-source', input: 'man/tasktrail.1.scd', output: 'tasktrail.1.scd',
    command: [find_program('man/fill.py'), tasktrail, '@INPUT@'], capture: true)
  custom_target('man', input: man_source, output: 'tasktrail.1', command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif
