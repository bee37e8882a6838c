# extract_commit(COMMIT FOLDER OBSTACLE) puts a commit's files in FOLDER, unless they are there. If
# the history lacks the commit, it sets OBSTACLE to a text that says why and what to do.
function(extract_commit commit folder obstacle)
  set(${obstacle} "" PARENT_SCOPE)
  if(EXISTS ${folder})
    return()
  endif()

  # Without this check, git would search whatever repository a tarball was unpacked inside.
  if(NOT EXISTS ${PROJECT_SOURCE_DIR}/.git)
    set(${obstacle} "this copy of the source has none. Get the source with `git clone`" PARENT_SCOPE)
    return()
  endif()
  find_package(Git QUIET)
  if(NOT GIT_FOUND)
    set(${obstacle} "git is not installed. Install it" PARENT_SCOPE)
    return()
  endif()
  set(git ${GIT_EXECUTABLE} -C ${PROJECT_SOURCE_DIR})
  execute_process(COMMAND ${git} cat-file -e ${commit}^{commit}
                  RESULT_VARIABLE failed ERROR_VARIABLE complaint ERROR_STRIP_TRAILING_WHITESPACE)
  if(failed)
    string(CONCAT text "git cannot find it here (${complaint}). Get the history with "
                       "`git fetch --unshallow`, or make a full clone")
    set(${obstacle} "${text}" PARENT_SCOPE)
    return()
  endif()

  # The folder gets its name last, so an interrupted run leaves nothing that passes for whole.
  set(partial ${folder}.partial)
  file(REMOVE_RECURSE ${partial})
  file(MAKE_DIRECTORY ${partial})
  execute_process(COMMAND ${git} archive --output=${partial}/source.tar ${commit}
                  COMMAND_ERROR_IS_FATAL ANY)
  file(ARCHIVE_EXTRACT INPUT ${partial}/source.tar DESTINATION ${partial})
  file(REMOVE ${partial}/source.tar)
  file(RENAME ${partial} ${folder})
endfunction()
