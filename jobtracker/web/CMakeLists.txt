formic_library(web
  PUBLIC formic_config formic_json formic_base formic_rpc formic_tasklog
  PRIVATE formic_process Boost::headers PkgConfig::prometheus)

# The scripts share one scope, in this order.
set(scripts render.js parts.js format.js address.js charts.js timeline_layout.js timeline_paint.js timeline.js
  sources.js attempt_table.js steps.js jobs_page.js job_page.js task_page.js workers_page.js queues_page.js
  study_page.js main.js)
list(TRANSFORM scripts PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/assets/)
list(PREPEND scripts ${FORMIC_CHART_JS})
set(style ${CMAKE_CURRENT_SOURCE_DIR}/assets/style.css)
add_custom_command(
  OUTPUT assets.cpp
  COMMAND ${CMAKE_COMMAND} "-Dscripts=${scripts}" -Dstyle=${style} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${scripts} ${style} embed.cmake
  VERBATIM)
target_sources(formic_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
