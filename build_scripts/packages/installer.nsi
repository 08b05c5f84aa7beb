; The per-user installer. recipes.py gives the values in ${...}.
; It deletes only its own files, by name: users keep models in all sorts of places.

Target ${TARGET}
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include Sections.nsh

!define NAME "NInfer Tray"
!define APPS_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\ninfer-tray"
!define UNINSTALLER "ninfer-tray-uninstall.exe"
!define DRAFT "$INSTDIR\ninfer-tray-new"

Name "${NAME}"
BrandingText "${NAME} ${VERSION}"
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\ninfer-tray"
InstallDirRegKey HKCU "${APPS_KEY}" InstallLocation
ShowUninstDetails show

VIProductVersion ${VERSION_NUMBERS}
VIAddVersionKey ProductName "${NAME}"
VIAddVersionKey FileDescription "${NAME} installer"
VIAddVersionKey ProductVersion "${VERSION}"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "The NInfer Tray developers. MIT licence."

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TEXT "This installs ${NAME} ${VERSION} for your account, with no administrator rights, \
  and puts the ninfer-tray command on your PATH.$\n$\nIf an earlier release is running, it is stopped first, \
  with its engine. Your settings, token and models are kept."
!insertmacro MUI_PAGE_WELCOME
!define MUI_PAGE_CUSTOMFUNCTION_PRE SkipWhenUpgrading
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!define MUI_FINISHPAGE_RUN "$INSTDIR\ninfer-trayw.exe"
!define MUI_FINISHPAGE_RUN_TEXT "Open ${NAME}"
!insertmacro MUI_PAGE_FINISH

!define MUI_COMPONENTSPAGE_NODESC
!define MUI_COMPONENTSPAGE_TEXT_TOP "${NAME} and its engine are stopped first. Your models and settings stay \
  unless you tick them. Model files of your own are never deleted."
!define MUI_COMPONENTSPAGE_TEXT_COMPLIST "What to remove:"
!insertmacro MUI_UNPAGE_COMPONENTS
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Runs the console program with no window. Leaves its exit code in $0 and its output in $1.
!macro Run FOLDER ARGUMENTS
  nsExec::ExecToStack '"${FOLDER}\ninfer-tray.exe" ${ARGUMENTS}'
  Pop $0
  Pop $1
!macroend

; Leaves 0 in $0 once nothing runs from the program folder. Another $0 than 1 means that nothing could be asked.
!macro Vacate FOLDER
  DetailPrint "Stopping ${NAME}. An engine that saves conversations can take a while."
  ${Do}
    !insertmacro Run "${FOLDER}" '--package vacate "$INSTDIR\."'
    ${IfThen} $0 != 1 ${|} ${Break} ${|}
    MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION $1 /SD IDCANCEL IDRETRY +2
    ${Break}
  ${Loop}
!macroend

!macro EachProgramFile ACTION
  !insertmacro ${ACTION} ninfer-tray.exe
  !insertmacro ${ACTION} ninfer-trayw.exe
  !insertmacro ${ACTION} ${LICENCE}
  !insertmacro ${ACTION} ${NOTICES}
!macroend

!macro DeleteFile FILE
  Delete "$INSTDIR\${FILE}"
!macroend

!macro MoveIn FILE
  ; A virus scanner may hold a new file for some seconds.
  ${For} $2 1 60
    ClearErrors
    Rename "${DRAFT}\${FILE}" "$INSTDIR\${FILE}"
    ${IfNotThen} ${Errors} ${|} ${Break} ${|}
    Sleep 500
    !insertmacro DeleteFile ${FILE}
    RMDir /r "$INSTDIR\${FILE}"
  ${Next}
  ${If} $2 > 60
    Abort "$INSTDIR\${FILE} is in use. Restart Windows, then run this installer again."
  ${EndIf}
!macroend

Function SkipWhenUpgrading
  ${IfThen} ${FileExists} "$INSTDIR\${UNINSTALLER}" ${|} Abort ${|}
FunctionEnd

Function .onInstFailed
  SetOutPath $TEMP
  RMDir /r "${DRAFT}"
FunctionEnd

Section
  ; Unpacked beside the old release, so that a full disk leaves that one working.
  RMDir /r "${DRAFT}"
  SetOutPath "${DRAFT}"
  File /r "${PROGRAM}\*"
  SetOutPath $INSTDIR

  !insertmacro Vacate "${DRAFT}"
  ${If} $0 != 0
    DetailPrint $1
    Abort "Nothing was changed: ${NAME} is in use, or Windows did not let it run."
  ${EndIf}
  ; Windows moves a folder whole or not at all, where deleting one that is in use would leave a part.
  ${For} $2 1 20
    Rename "$INSTDIR\${LIBRARY}" "${DRAFT}\replaced"
    ${IfNotThen} ${FileExists} "$INSTDIR\${LIBRARY}\*" ${|} ${Break} ${|}
    Sleep 500
  ${Next}
  ${IfThen} $2 > 20 ${|} Abort "Nothing was changed: a file in $INSTDIR\${LIBRARY} is in use." ${|}
  !insertmacro EachProgramFile DeleteFile
  !insertmacro MoveIn ${LIBRARY}
  !insertmacro EachProgramFile MoveIn
  RMDir /r "${DRAFT}"

  WriteUninstaller "$INSTDIR\${UNINSTALLER}"
  WriteRegStr HKCU "${APPS_KEY}" DisplayName "${NAME}"
  WriteRegStr HKCU "${APPS_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${APPS_KEY}" DisplayIcon "$INSTDIR\ninfer-trayw.exe"
  WriteRegStr HKCU "${APPS_KEY}" Publisher "The NInfer Tray developers"
  WriteRegStr HKCU "${APPS_KEY}" InstallLocation $INSTDIR
  WriteRegStr HKCU "${APPS_KEY}" UninstallString '"$INSTDIR\${UNINSTALLER}"'
  WriteRegStr HKCU "${APPS_KEY}" QuietUninstallString '"$INSTDIR\${UNINSTALLER}" /S'
  WriteRegDWORD HKCU "${APPS_KEY}" EstimatedSize ${KILOBYTES}
  WriteRegDWORD HKCU "${APPS_KEY}" NoModify 1
  WriteRegDWORD HKCU "${APPS_KEY}" NoRepair 1

  ; The tray's working folder: not ours, which a terminal that it opens would then hold.
  SetOutPath $PROFILE
  CreateShortcut "$SMPROGRAMS\${NAME}.lnk" "$INSTDIR\ninfer-trayw.exe"
  !insertmacro Run $INSTDIR '--package install "$SMPROGRAMS\${NAME}.lnk"'
  ${If} $0 != 0
    MessageBox MB_ICONEXCLAMATION "${NAME} is installed, but its place on your PATH or its shortcut could not be set up.$\n$\n$1" /SD IDOK
  ${EndIf}
SectionEnd

Section "un.Its changes to Oh My Pi's config" UndoOmp
SectionEnd

Section /o "un.Downloaded models and engines" DeleteModels
SectionEnd

Section /o "un.Settings, token and history" DeleteSettings
SectionEnd

Section "un.The program, and start at login"
  SectionIn RO
  SetOutPath $TEMP
  !insertmacro Vacate $INSTDIR
  ${If} $0 == 1
    SetErrorLevel 2
    Abort "Nothing was removed."
  ${EndIf}

  StrCpy $2 "uninstall --yes --by-uninstaller"
  ${IfNotThen} ${SectionIsSelected} ${UndoOmp} ${|} StrCpy $2 "$2 --keep-omp" ${|}
  ${IfThen} ${SectionIsSelected} ${DeleteModels} ${|} StrCpy $2 "$2 --delete-models" ${|}
  ${IfThen} ${SectionIsSelected} ${DeleteSettings} ${|} StrCpy $2 "$2 --delete-settings" ${|}
  !insertmacro Run $INSTDIR $2
  ; A program too damaged to run must still be removable, so only its own refusal stops us.
  ${If} $0 == 1
    MessageBox MB_YESNO|MB_ICONEXCLAMATION|MB_DEFBUTTON2 "$1$\nRemove the program all the same?" /SD IDNO IDYES go_on
    SetErrorLevel 2
    Abort "The program was not removed."
  ${EndIf}
  go_on:
  !insertmacro Run $INSTDIR "--package uninstall"

  SetDetailsPrint textonly
  Delete "$SMPROGRAMS\${NAME}.lnk"
  !insertmacro EachProgramFile DeleteFile
  RMDir /r "$INSTDIR\${LIBRARY}"
  Delete "$INSTDIR\${UNINSTALLER}"
  RMDir $INSTDIR
  DeleteRegKey HKCU "${APPS_KEY}"
  SetDetailsPrint both
  ${IfNot} ${SectionIsSelected} ${DeleteModels}
    DetailPrint "Your models are kept. Unless you moved them, they are in:"
    DetailPrint "$LOCALAPPDATA\ninfer-tray\data\models"
  ${EndIf}
SectionEnd

!macro OnSwitch SWITCH ACTION SECTION
  ClearErrors
  ${GetOptions} $0 ${SWITCH} $1
  ${IfNot} ${Errors}
    !insertmacro ${ACTION} ${SECTION}
  ${EndIf}
!macroend

Function un.onInit
  ${GetParameters} $0
  !insertmacro OnSwitch /KEEPOMP UnselectSection ${UndoOmp}
  !insertmacro OnSwitch /DELETEMODELS SelectSection ${DeleteModels}
  !insertmacro OnSwitch /DELETESETTINGS SelectSection ${DeleteSettings}
FunctionEnd
